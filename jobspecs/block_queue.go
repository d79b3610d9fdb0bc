package jobspecs

import "github.com/bivyfn/bivy/api"

func readQueue(b *block) api.Object {
	queue := &api.Queue{}
	queue.Spec.Function = readTarget(b)
	return queue
}
