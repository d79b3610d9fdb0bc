package blocking

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

var errDown = errors.New("down")

func TestDelayDoublesUpToItsMax(t *testing.T) {
	b := Backoff{First: time.Second, Max: 30 * time.Second}
	for failures, seconds := range map[int]time.Duration{-1: 0, 0: 0, 1: 1, 2: 2, 5: 16, 6: 30, 1 << 30: 30} {
		assert.Equal(t, seconds*time.Second, b.Delay(failures), failures)
	}
}

func TestDoReportsOnlyTheFirstFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results, reports := []error{errDown, errDown, nil}, 0
		try := func() (err error) { err, results = results[0], results[1:]; return err }
		assert.NoError(t, Remote.Do(t.Context(), try, func(error) { reports++ }))
		assert.Empty(t, results)
		assert.Equal(t, 1, reports)
	})
}

func TestDoGivesUpWithTheLastError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, errDown, Remote.Do(t.Context(), func() error { return Permanent(errDown) }, nil))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		assert.Equal(t, errDown, Remote.Do(ctx, func() error { return errDown }, nil))
		assert.NoError(t, Remote.Do(ctx, func() error { return nil }, nil), "it tries once after its context has ended")
	})
}

func TestSuperviseStartsAfreshAfterASteadyRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var waits []time.Duration
		ended := time.Now()
		Backoff{First: time.Second, Max: time.Hour}.Supervise(ctx, time.Minute, func() {
			switch waits = append(waits, time.Since(ended)); len(waits) {
			case 6:
				time.Sleep(time.Minute)
			case 7:
				cancel()
			}
			ended = time.Now()
		})
		assert.GreaterOrEqual(t, waits[5], 8*time.Second)
		assert.Less(t, waits[6], 2*time.Second)
	})
}

func TestSignalWakesOnlyThoseWhoCameBefore(t *testing.T) {
	var s Signal
	s.Fire()
	first, second := s.Next(), s.Next()
	s.Fire()
	<-first
	<-second
	select {
	case <-s.Next():
		t.Fatal("woken by an earlier change")
	default:
	}
}

func TestRemoteNoticesTheEndOfAnOutageWithinHalfItsLength(t *testing.T) {
	var outage time.Duration
	for failures := 1; failures <= 12; failures++ {
		wait := Remote.Delay(failures)
		assert.LessOrEqual(t, wait, Remote.First+outage/2+time.Microsecond, failures)
		outage += wait
	}
}
