package worker

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/observe/logbook"
	"github.com/bivyfn/bivy/internal/workerapi"
)

func testOutput(secrets ...string) *output {
	load := workerapi.Load{ID: "i", Version: workerapi.Version{UID: "u"}, Env: map[string]string{"PLAIN": "plain"}}
	for i, value := range secrets {
		name := fmt.Sprint("S", i)
		load.Env[name], load.Secrets = value, append(load.Secrets, name)
	}
	return newOutput(logbook.New(math.MaxInt32, math.MaxInt32), load)
}

func (s *stream) print(pieces ...string) {
	for _, piece := range pieces {
		_, _ = s.Write([]byte(piece))
	}
}

func (o *output) texts(stream api.LogStream) (texts []string) {
	for _, e := range o.book.Recent(logbook.Filter{}, math.MaxInt32, time.Time{}).Entries {
		if e.Stream == stream {
			texts = append(texts, e.Text)
		}
	}
	return texts
}

func TestOutputComesInWholeBoundedLines(t *testing.T) {
	o, full := testOutput(), strings.Repeat("x", maxLine)
	o.stdout.print("on", "e\r\n\ntwo\n", full, "\n", full[1:]+"é\n", full+"over\nend")
	o.finish("")
	require.Equal(t, []string{"one", "", "two", full, full[1:], "é", full, "over", "end"}, o.texts(api.LogStdout))
	require.Len(t, o.tail.String(), tailSize)
	require.True(t, strings.HasSuffix(o.explain("died"), "over\nend"))
}

func TestAFloodIsDroppedAndCountedButItsLastWordsAreKept(t *testing.T) {
	const flood = 200_000
	o := testOutput()
	o.stdout.print(strings.Repeat("noise\n", flood-1) + "last words\n")
	o.finish("it died")
	kept, notices := o.texts(api.LogStdout), o.texts(api.LogBivy)
	require.Len(t, kept, outputBurst/logbook.Cost(len("noise")))
	require.Equal(t, fmt.Sprintf("%d lines were dropped, because the instance wrote too fast", flood-len(kept)), notices[0])
	require.Equal(t, "it died", notices[1])
	require.Equal(t, "last words", notices[len(notices)-1])
}

func TestSecretsAreRedacted(t *testing.T) {
	o, long := testOutput("hunter2\n", "{\n  first-of-key\n  second-of-key\n}", ""), strings.Repeat("x", maxLine-3)
	o.stderr.print("plain hun", "ter2 {}\n", "{\n  first-of-key\n", "  second-of-key\n}\n", "just second-of-key\n", long+"hunter2\n", "hunt")
	o.finish("")
	require.Equal(t, []string{"plain [redacted] {}", "[redacted]", "just [redacted]", long + "[re", "dacted]", "hunt"}, o.texts(api.LogStderr))
	require.NotContains(t, o.explain("died"), "hunter2")
}

func TestEscapedSecretsAreRedacted(t *testing.T) {
	o := testOutput(`pass"word\1`)
	o.stdout.print(`{"key": "pass\"wo`, `rd\\1"} 'pass"word\\1'`+"\n")
	require.Equal(t, []string{`{"key": "[redacted]"} '[redacted]'`}, o.texts(api.LogStdout))
}

func TestRedactionDoesNotDependOnHowOutputIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secrets := rapid.SliceOfN(rapid.StringMatching(`[xy][xy\n]{0,3}[xy]`), 1, 3).Draw(t, "secrets")
		pieces := rapid.SliceOf(rapid.StringMatching(`[xyz\n]{0,5}`)).Draw(t, "pieces")
		split, whole := testOutput(secrets...), testOutput(secrets...)
		split.stdout.print(pieces...)
		whole.stdout.print(strings.Join(pieces, ""))
		split.finish("")
		whole.finish("")
		require.Equal(t, whole.texts(api.LogStdout), split.texts(api.LogStdout))
		for _, secret := range secrets {
			require.NotContains(t, strings.Join(split.texts(api.LogStdout), "\n"), secret)
		}
	})
}

func TestANamespacesLogLeavesOutCopiesAndSeesNoGap(t *testing.T) {
	o := testOutput()
	for _, line := range []string{"own", "copy", "own again"} {
		o.markCopies(line == "copy")
		o.stdout.print(line + "\n")
	}
	read := func(f logbook.Filter) (texts []string) {
		for _, line := range new(logbook.Reader).Lines(o.book.Recent(f, math.MaxInt32, time.Time{})) {
			texts = append(texts, line.Text)
		}
		return texts
	}
	require.Equal(t, []string{"own", "copy", "own again"}, read(logbook.Filter{UID: "u"}))
	require.Equal(t, []string{"own", "own again"}, read(logbook.Filter{Namespace: api.AllNamespaces}))
}

func TestALoadErrorThatIsCutShowsNoPartOfASecret(t *testing.T) {
	secret := strings.Repeat("0123456789", 3000)
	for language, code := range map[string]string{
		"python": "import os\nraise ValueError(os.environ['KEY'] + ' is refused')",
		"node":   "throw new Error('refused: ' + process.env.KEY)",
	} {
		f := startWorker(t, language, 1, 0)
		load := loadOf(t, "a", "function", code)
		load.Env, load.Secrets = map[string]string{"KEY": secret}, []string{"KEY"}
		message := f.refuses(load, api.ErrorLoadFailed).Error()
		require.Contains(t, message, "refused", language)
		require.Contains(t, message, "[redacted]", language)
		require.NotContains(t, message, "01234", language)
	}
}
