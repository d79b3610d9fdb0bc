package binary

import (
	"testing"

	"github.com/bivyfn/bivy/internal/runtimes/runtimestest"
)

const probe = `#!/bin/sh
body=$(cat)
case $body in
greet) echo "err $GREETING" >&2; echo "$GREETING$WORKER_ONLY" ;;
spawn) sleep 600 & echo "pid $!" >&2; wait ;;
exit) exit 7 ;;
*) echo "$body" ;;
esac
`

func TestConformance(t *testing.T) {
	runtimestest.Run(t, runtimestest.Subject{Runtime: Runtime, File: "probe.sh", Probe: probe, Entrypoint: "probe.sh", PerCall: true})
}
