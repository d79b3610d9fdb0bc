package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

const failsOnRequest = `import os, time
def main(request):
    how = request.get_data().decode()
    if how == "raise":
        raise ValueError(how)
    if how == "hang":
        time.sleep(600)
    os._exit(int(how))
`

func TestInvokeShowsOnlyTheCauseOfItsOwnFailure(t *testing.T) {
	c := harness.Shared(t)
	deploy(t, c, files{"a.bivy.hcl": spec("fickle", "python", "fn.py", `timeout = "3s"`+"\nmax_body = 8"), "fn.py": failsOnRequest})
	invoke := func(body string) harness.Result { return c.Run(t, "invoke", "-d", body, "fickle") }

	assert.Contains(t, invoke("raise").Stderr, "bivy logs fickle")
	assert.Contains(t, invoke("3").Stderr, "exit status 3")
	assert.Contains(t, invoke("4").Stderr, "exit status 4")
	for _, unrelated := range [][2]string{{"over max_body", "body_too_large"}, {"hang", "reason timeout"}} {
		got := invoke(unrelated[0])
		requireRefusal(t, got, unrelated[1])
		assert.NotContains(t, got.Stderr, "exit status")
	}
	assert.Contains(t, invoke("5").Stderr, "exit status 5")
	got, err := c.Send("GET", "/fickle", "6", nil)
	require.NoError(t, err)
	require.Equal(t, "instance_failed", got.Header.Get("X-Bivy-Error"))
	require.Empty(t, got.Header.Get("X-Bivy-Instance"), "a route's callers learn nothing about instances")
}

func TestInvokeShowsWhyCodeDoesNotLoad(t *testing.T) {
	c, python := harness.Shared(t), interpreted[0]
	deploy(t, c, files{"a.bivy.hcl": spec("misspelt", "python", "fn.py", ""), "fn.py": python.broken}, "-detach")
	harness.Eventually(t, "the version is live", func() error {
		f, err := c.API(t).Functions().Get(t.Context(), "misspelt")
		require.NoError(t, err)
		return holds(f.Status.Live == 1, "it is not")
	})
	for _, name := range []string{"misspelt", "misspelt@1"} {
		requireRefusal(t, c.Run(t, "invoke", name), "load_failed", python.complaint)
	}
}
