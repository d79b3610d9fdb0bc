package command

import (
	"fmt"

	"github.com/bivyfn/bivy/api"
)

// triggerFields gives the status lines that timers, queues and watches share.
func triggerFields(t api.EventTrigger) [][]string {
	status := t.Report()
	fields := [][]string{{"State", string(status.State)}}
	if status.Problem != "" {
		fields = append(fields, []string{"Problem", status.Problem})
	}
	if status.LastDelivery != nil {
		fields = append(fields, []string{"Last Delivery", lastDelivery(status)})
	}
	if status.LastError != nil {
		fields = append(fields, []string{"Last Error", lastError(status)})
	}
	if status.DeadLetters > 0 {
		fields = append(fields, []string{"Dead Letters", fmt.Sprintf("%d; see bivy invocation list -state dead", status.DeadLetters)})
	}
	return fields
}

func lastDelivery(status *api.TriggerStatus) string {
	if d := status.LastDelivery; d != nil {
		return fmt.Sprintf("%s, status %d", timestamp(d.Time), d.Status)
	}
	return ""
}

func lastError(status *api.TriggerStatus) string {
	if e := status.LastError; e != nil {
		return timestamp(e.Time) + ", " + e.Message
	}
	return ""
}

// maxRetries declares the flag for a field that stays nil unless the flag is given.
func (s *settings[T]) maxRetries(field func(T) **int) {
	usage := fmt.Sprintf("The `number` of calls that may follow a failed one. Default: %d.", api.DefaultMaxRetries)
	setting(s, "max-retries", usage, parseOptionalNumber, field)
}
