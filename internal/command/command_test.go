package command

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/command/console"
)

func runCLI(t *testing.T, line string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = dispatch(t.Context(), console.New(strings.NewReader(""), &out, &errs), strings.Fields(line))
	return code, out.String(), errs.String()
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	for _, c := range commands() {
		code, stdout, _ := runCLI(t, c.name+" -h")
		require.Zero(t, code, c.name)
		require.Regexp(t, `Example:\n.*bivy `, stdout, c.name)
	}
}

func TestATypoGetsASuggestion(t *testing.T) {
	for line, suggestion := range map[string]string{
		"aply": "apply", "fn craete": "create", "apply --prun": "-prune", "deploy": "apply", "Deploy .": "apply",
		"rollback hello": "function rollback", "ls": "function list", "rebuild": "package rebuild", "functions": `"function"`,
		"route rm a": "delete", "fn logs a": "bivy logs", "fn test a": "bivy invoke",
	} {
		code, _, stderr := runCLI(t, line)
		require.NotZero(t, code, line)
		require.Regexp(t, `(?i)did you mean.*`+suggestion, stderr)
	}
}

func TestOnlyRealCommandsAreSuggested(t *testing.T) {
	for typed, meant := range otherCommands {
		code, _, _ := runCLI(t, meant+" -h")
		require.Zero(t, code, meant)
		code, _, _ = runCLI(t, typed+" -h")
		require.NotZero(t, code, typed)
	}
}

func TestASizeWithACommaIsRefused(t *testing.T) {
	for text, want := range map[string]int64{"1.5MB": 1_500_000, "32MiB": 32 << 20, "1000": 1000} {
		size, err := sizeFlag(text)
		require.NoError(t, err, text)
		require.Equal(t, want, size, text)
	}
	for _, text := range []string{"1,5MB", "1,000", "0", "big"} {
		_, err := sizeFlag(text)
		require.ErrorContains(t, err, "with no comma", text)
	}
}
