package deploy

import (
	"context"
	"errors"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/command/console"
)

const (
	// pendingTimeout outlasts a dead leader's lock.
	pendingTimeout = time.Minute
	// faultTimeout covers an election or a reconnection.
	faultTimeout = 5 * time.Second
)

var triggerPoll = blocking.Backoff{First: 50 * time.Millisecond, Max: 500 * time.Millisecond, Factor: 1.5}

// awaitTriggers returns once each event trigger is active, and reports all that are not.
func (d *Deployer) awaitTriggers(ctx context.Context, objects []api.Object) error {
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
			o, err := d.client.InNamespace(key.Namespace).Objects(key.Kind).Get(ctx, key.Name)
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
				d.Colourf(console.Green, "%s is active", console.Capitalized(key.String()))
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
