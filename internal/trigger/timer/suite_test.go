package timer

import (
	"testing"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/triggertest"
)

func TestSuite(t *testing.T) {
	triggertest.Run(t, func(r *triggertest.Rig) triggertest.Kind {
		r.EventHeader = "X-Fission-Timer-Slot"
		return triggertest.Kind{
			Trigger: &api.Timer{Metadata: api.Metadata{Name: "tick"}, Spec: api.TimerSpec{Cron: "@every 1s", Function: triggertest.Target}},
			Source:  &Source{}, Once: true,
		}
	})
}
