package jobspecs

import "github.com/bivyfn/bivy/api"

func readWatch(b *block) api.Object {
	watch := &api.Watch{}
	watch.Spec.Function = readTarget(b)
	return watch
}
