package worker

import (
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bivyfn/bivy/internal/workerapi"
)

func TestGateFollowsItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(1, 3).Draw(t, "limit")
		g := newGate(limit)
		var (
			held   int
			queue  []waiter
			closed bool
		)
		// passOn frees a slot in the model, and returns the waiter who must get it.
		passOn := func() (next waiter) {
			if len(queue) == 0 {
				held--
				return nil
			}
			next, queue = queue[0], queue[1:]
			require.Len(t, next, 1, "the first waiter is served first")
			return next
		}
		t.Repeat(map[string]func(*rapid.T){
			"enter": func(t *rapid.T) {
				wait := rapid.Bool().Draw(t, "wait")
				verdict, place := g.enter(wait)
				switch {
				case closed:
					require.Equal(t, workerapi.Gone, verdict)
				case held < limit:
					require.Equal(t, workerapi.Admitted, verdict)
					held++
				case wait:
					require.NotNil(t, place)
					queue = append(queue, place)
				default:
					require.Equal(t, workerapi.Busy, verdict)
				}
			},
			"leave": func(t *rapid.T) {
				if held == 0 {
					return
				}
				g.leave()
				next := passOn()
				for next != nil && rapid.Bool().Draw(t, "hangs up as it wins") {
					g.abandon(next)
					next = passOn()
				}
				if next != nil {
					require.Equal(t, workerapi.Admitted, <-next)
				}
			},
			"abandon": func(t *rapid.T) {
				if len(queue) > 0 {
					i := rapid.IntRange(0, len(queue)-1).Draw(t, "waiter")
					g.abandon(queue[i])
					queue = slices.Delete(queue, i, i+1)
				}
			},
			"close": func(t *rapid.T) {
				if rapid.IntRange(0, 9).Draw(t, "seldom") != 7 {
					return
				}
				g.close()
				for _, place := range queue {
					require.Equal(t, workerapi.Gone, <-place)
				}
				closed, queue = true, nil
			},
			"": func(t *rapid.T) {
				taken, _ := g.usage()
				require.Equal(t, held, taken)
				for _, place := range queue {
					require.Empty(t, place)
				}
				select {
				case <-g.drained:
					require.True(t, closed && held == 0)
				default:
					require.False(t, closed && held == 0)
				}
			},
		})
	})
}

func TestGateBoundsItsQueue(t *testing.T) {
	g := newGate(1)
	for range 1 + maxWaiters {
		g.enter(true)
	}
	verdict, _ := g.enter(true)
	require.Equal(t, workerapi.Busy, verdict)
}

func TestWaiterThatHangsUpLeavesTheQueue(t *testing.T) {
	g := newGate(1)
	g.enter(true)
	_, place := g.enter(true)
	client, server := net.Pipe()
	require.NoError(t, client.Close())
	require.Equal(t, workerapi.Gone, waitInQueue(server, g, place))
	require.Empty(t, g.queue)
}
