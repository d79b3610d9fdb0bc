package command

import (
	"strings"

	"github.com/bivyfn/bivy/api"
)

var queueNoun = noun[*api.Queue]{
	kind:          api.KindQueue,
	synopsis:      "Manage queues, which call functions with a topic's messages",
	createExample: "-topic orders -error-topic orders-failed -function checkout orders",
	updateExample: "-max-retries 5 orders",
	columns:       []string{"Type", "Topic", "Function", "State"},
	row: func(q *api.Queue) []string {
		return []string{q.Spec.Type, q.Spec.Topic, q.Spec.Function.String(), string(q.Status.State)}
	},
	status: func(q *api.Queue) [][]string { return triggerFields(q) },
	settings: func(s *settings[*api.Queue]) finisher[*api.Queue] {
		type Q = *api.Queue
		types := api.QueueTypes()
		s.text("type", "The `broker`: "+types[0]+" (the default) or "+strings.Join(types[1:], " or ")+".", func(q Q) *string { return &q.Spec.Type })
		s.text("topic", "The `topic` to read.", func(q Q) *string { return &q.Spec.Topic })
		s.text("response-topic", "The `topic` for the function's answers.", func(q Q) *string { return &q.Spec.ResponseTopic })
		s.text("error-topic", "The `topic` for messages that are given up on.", func(q Q) *string { return &q.Spec.ErrorTopic })
		s.maxRetries(func(q Q) **int { return &q.Spec.MaxRetries })
		s.text("content-type", "The media `type` of the messages. Default: application/json.", func(q Q) *string { return &q.Spec.ContentType })
		s.target(func(q Q) *api.FunctionReference { return &q.Spec.Function })
		return nil
	},
}
