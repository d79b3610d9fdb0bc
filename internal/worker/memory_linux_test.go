package worker

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/workerapi"
)

// A load into a waiting Node process is too quick to be measured, and is charged an estimate.
func TestNodeInstanceIsNotChargedAsAFork(t *testing.T) {
	f := startWorker(t, "node", api.Infinite, 0)
	f.mustLoad(loadOf(t, "a", "main.js", "module.exports = () => 'hello';\n"))
	require.Greater(t, f.until(inPhase(workerapi.Ready)).Instances[0].Memory, firstEstimate(workerapi.Config{Language: "python"}))
}
