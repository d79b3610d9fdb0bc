package router

import (
	"net"
	"testing"
)

// opaqueListener hides that its connections are TCP, so package front leaves them all to net/http.
type opaqueListener struct{ net.Listener }

func (l opaqueListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return struct{ net.Conn }{conn}, nil
}

// TestOnNetHTTP repeats the tests that make plain requests. newTestRouter goes by its name.
func TestOnNetHTTP(t *testing.T) {
	t.Run("bodies", TestBodiesUpToTheLimitComeBackWhole)
	t.Run("broken replies", TestACallThatMayHaveRunIsNotRepeated)
	t.Run("timeout", TestTimeoutReportsAStuckFunction)
	t.Run("disconnect", TestDisconnectReachesTheFunction)
	t.Run("queue", TestQueueIsBoundedAndFirstInFirstOut)
	t.Run("failures", TestCallersLearnNoCauses)
}
