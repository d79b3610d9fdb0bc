package command

import (
	"fmt"
	"time"

	"github.com/bivyfn/bivy/api"
)

// triggerFields gives the status lines that timers, queues and watches share.
func triggerFields(t api.EventTrigger) [][]string {
	status := t.Report()
	fields := [][]string{{"State", string(status.State)}}
	if d := status.LastDelivery; d != nil {
		fields = append(fields, []string{"Last Delivery", fmt.Sprintf("%s, status %d", d.Time.Format(time.RFC3339), d.Status)})
	}
	if e := status.LastError; e != nil {
		fields = append(fields, []string{"Last Error", e.Time.Format(time.RFC3339) + ", " + e.Message})
	}
	return fields
}
