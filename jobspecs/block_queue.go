package jobspecs

import "github.com/bivyfn/bivy/api"

func init() { readers[api.KindQueue] = readQueue }

func readQueue(b *block) api.Object {
	queue := &api.Queue{}
	s := &queue.Spec
	b.choice("type", &s.Type, api.QueueTypes()...)
	b.text("topic", &s.Topic)
	b.text("response_topic", &s.ResponseTopic)
	b.text("error_topic", &s.ErrorTopic)
	if retries := 0; b.integer("max_retries", &retries) {
		s.MaxRetries = &retries
	}
	b.text("content_type", &s.ContentType)
	s.Function = readTarget(b)
	return queue
}
