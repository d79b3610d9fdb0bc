package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
)

const (
	// pendingTimeout outlasts a dead leader's lock.
	pendingTimeout = time.Minute
	// faultTimeout covers an election or a reconnection.
	faultTimeout = 5 * time.Second
)

var triggerPoll = blocking.Backoff{First: 50 * time.Millisecond, Max: 500 * time.Millisecond}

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

// awaitTriggers returns once each timer, queue and watch is active, and reports all that are not.
func (x *execution) awaitTriggers(ctx context.Context, objects []api.Object) error {
	var waiting []api.Key
	for _, o := range objects {
		if _, ok := o.(api.EventTrigger); ok {
			waiting = append(waiting, api.KeyOf(o))
		}
	}
	var failures []error
	faultSince := map[api.Key]time.Time{}
	for began, round := time.Now(), 1; len(waiting) > 0; round++ {
		var still []api.Key
		for _, key := range waiting {
			o, err := x.client.InNamespace(key.Namespace).Objects(key.Kind).Get(ctx, key.Name)
			if err != nil {
				return err
			}
			status := o.(api.EventTrigger).Report()
			fault := status.Problem
			if status.State == api.TriggerFailing && status.LastError != nil {
				fault = status.LastError.Message
			}
			if fault == "" || faultSince[key].IsZero() {
				faultSince[key] = time.Now()
			}
			switch {
			case status.State == api.TriggerActive:
				x.colourf(green, "%s is active", capitalized(key.String()))
			case fault != "" && time.Since(faultSince[key]) > faultTimeout:
				failures = append(failures, api.Errorf(api.ErrorUnavailable, "%s is stored, but %s: %s", key, status.State, fault))
			case fault == "" && time.Since(began) > pendingTimeout:
				failures = append(failures, api.Errorf(api.ErrorUnavailable, "%s is stored, but the server that leads the triggers role has not started it", key))
			default:
				still = append(still, key)
			}
		}
		if waiting = still; len(waiting) > 0 && !blocking.Sleep(ctx, triggerPoll.Delay(round)) {
			return ctx.Err()
		}
	}
	return errors.Join(failures...)
}

// maxRetries declares the flag for a field that stays nil unless the flag is given.
func (s *settings[T]) maxRetries(field func(T) **int) {
	usage := fmt.Sprintf("The `number` of calls that may follow a failed one. Default: %d.", api.DefaultMaxRetries)
	setting(s, "max-retries", usage, parseOptionalNumber, field)
}
