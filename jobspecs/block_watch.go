package jobspecs

import "github.com/bivyfn/bivy/api"

func init() { readers[api.KindWatch] = readWatch }

func readWatch(b *block) api.Object {
	watch := &api.Watch{}
	s := &watch.Spec
	b.choice("source", &s.Source, api.WatchSources()...)
	b.choice("topic", &s.Topic, api.WatchTopics()...)
	b.text("prefix", &s.Prefix)
	b.text("service", &s.Service)
	b.text("filter", &s.Filter)
	if retries := 0; b.integer("max_retries", &retries) {
		s.MaxRetries = &retries
	}
	s.Function = readTarget(b)
	return watch
}
