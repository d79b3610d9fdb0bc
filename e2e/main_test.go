package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

type files = map[string]string

// language makes a function that answers with a given word.
type language struct {
	name, file string
	code       func(word string) string
	broken     string
	// complaint is part of the interpreter's message about broken.
	complaint string
}

var interpreted = []language{
	{"python", "fn.py", func(w string) string { return fmt.Sprintf("def main():\n    return %q\n", w) }, "def main(:\n", "SyntaxError"},
	{"node", "fn.js", func(w string) string {
		return fmt.Sprintf("module.exports = async () => ({status: 200, body: %q});\n", w)
	}, "module.exports = (;\n", "SyntaxError"},
	{"binary", "fn.sh", func(w string) string { return "#!/bin/sh\nprintf " + w + "\n" }, "#!/bin/sh\nif then\n", "yntax error"},
}

// spec describes a function with a route of the same name. more goes inside the function's block.
func spec(name, environment, code, more string) string {
	return fmt.Sprintf(`
function %[1]q {
  environment = %[2]q
  code        = %[3]q
  %[4]s
}
route %[1]q {
  path     = "/%[1]s"
  function = %[1]q
}
`, name, environment, code, more)
}

// deploy applies a project, and destroys it when the test ends.
func deploy(t *testing.T, c *harness.Cluster, project files, flags ...string) string {
	t.Helper()
	dir := harness.Project(t, project)
	c.MustRun(t, append(append([]string{"apply"}, flags...), dir)...)
	t.Cleanup(func() {
		result := c.Run(t, "destroy", dir)
		assert.Zero(t, result.Code, result.Stderr)
	})
	return dir
}

func requireAnswer(t *testing.T, c *harness.Cluster, path, want string) {
	t.Helper()
	got := c.Get(t, path)
	require.Equal(t, http.StatusOK, got.Status, got.Body)
	require.Equal(t, want, got.Body)
}

// awaitAnswer outwaits failures, for a test that has just broken something.
func awaitAnswer(t *testing.T, c *harness.Cluster, path string) (body string) {
	t.Helper()
	harness.Eventually(t, path+" answers", func() error {
		got, err := c.Send(http.MethodGet, path, "", nil)
		if body = got.Body; err == nil && got.Status != http.StatusOK {
			err = fmt.Errorf("%d %s", got.Status, got.Body)
		}
		return err
	})
	return body
}

func requireRefusal(t *testing.T, result harness.Result, causes ...string) {
	t.Helper()
	require.NotZero(t, result.Code, result.Stdout)
	for _, cause := range causes {
		require.Contains(t, result.Stderr, cause)
	}
}

func awaitInstances(t *testing.T, c *harness.Cluster, function string, count int) (found []*consul.CatalogService) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%s has %d instances", function, count), func() error {
		if found = c.Instances(t, function); len(found) != count {
			return fmt.Errorf("it has %d", len(found))
		}
		return nil
	})
	return found
}

// liveAllocations lists the IDs of an environment's allocations that have not ended.
func liveAllocations(t *testing.T, c *harness.Cluster, environment string) (ids []string) {
	t.Helper()
	all, _, err := c.Nomad(t).Allocations().List(&nomad.QueryOptions{Namespace: "*"})
	require.NoError(t, err)
	for _, a := range all {
		if strings.HasPrefix(a.JobID, "bivy-run-"+environment+"/") && (a.ClientStatus == "running" || a.ClientStatus == "pending") {
			ids = append(ids, a.ID)
		}
	}
	return ids
}

func holds(condition bool, format string, args ...any) error {
	if condition {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(text))
	require.NoError(t, err)
	return n
}
