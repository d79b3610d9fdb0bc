package jobspecs

import "github.com/bivyfn/bivy/api"

func readTimer(b *block) api.Object {
	timer := &api.Timer{}
	timer.Spec.Function = readTarget(b)
	return timer
}
