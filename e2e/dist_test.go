//go:build release

package e2e

import (
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
	"github.com/bivyfn/bivy/internal/devcluster"
)

func TestRelease(t *testing.T) {
	user := newOrdinaryUser(t)
	platform := runtime.GOOS + "/" + runtime.GOARCH
	t.Run("archive", func(t *testing.T) {
		bivy := unpackRelease(t, "v1.2.3-test", platform, filepath.Join(user.top, "archive"))
		require.Equal(t, "Bivy v1.2.3-test "+platform+"\n", user.run(t, user.home, bivy, "version"))
		user.tryStarters(t, bivy, []string{"python", "node", "go", "binary"})
	})
	t.Run("clone", func(t *testing.T) {
		bivy := installFromClone(t, filepath.Join(user.top, "clone"))
		require.Regexp(t, `^Bivy v\d+\.\d+\.\d+\S* `+platform+"\n$", user.run(t, user.home, bivy, "version"))
		user.tryStarters(t, bivy, []string{"go", "binary", "node", "python"}, "-watch")
	})
}

// runProgram runs a program as the test's own user.
func runProgram(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	return outputOf(t, cmd)
}

func outputOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, stdout, &stderr)
	return string(stdout)
}

func unpackRelease(t *testing.T, version, platform, into string) (bivy string) {
	dist := t.TempDir()
	runProgram(t, harness.Root(t), nil, "make", "dist", "VERSION="+version, "PLATFORMS="+platform, "DIST="+dist)
	name := fmt.Sprintf("bivy_%s_%s_%s.tar.gz", version, runtime.GOOS, runtime.GOARCH)
	made := folderContents(t, dist)
	require.Len(t, made, 2)
	require.Equal(t, fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(made[name])), name), made["bivy_"+version+"_checksums.txt"])
	require.Equal(t, "bivy\nLICENSE\nREADME.md\n", runProgram(t, dist, nil, "tar", "-tzf", name))
	require.NoError(t, os.Mkdir(into, 0o755))
	runProgram(t, dist, nil, "tar", "-xzf", name, "-C", into)
	runProgram(t, into, nil, "chmod", "-R", "a+rX", ".")

	bivy = filepath.Join(into, "bivy")
	info, err := buildinfo.ReadFile(bivy)
	require.NoError(t, err)
	require.Contains(t, info.String(), "-trimpath=true")
	if runtime.GOOS == "linux" {
		program, err := elf.Open(bivy)
		require.NoError(t, err)
		defer program.Close()
		require.Nil(t, program.Section(".interp"), "it is static")
		require.Nil(t, program.Section(".symtab"), "it is stripped")
	}
	return bivy
}

// installFromClone commits the checkout's files to a repository of its own, builds a clone of that, and deletes both.
func installFromClone(t *testing.T, into string) (bivy string) {
	dir := harness.Project(t, files{"gitconfig": "[safe]\ndirectory = *\n[user]\nname = test\nemail = test@example.com\n"})
	env := []string{"GIT_CONFIG_GLOBAL=" + filepath.Join(dir, "gitconfig"), "GIT_CONFIG_NOSYSTEM=1", "GOBIN=" + into, "CGO_ENABLED=0"}
	source := url.URL{Scheme: "file", Path: filepath.Join(dir, "origin.git")}
	runProgram(t, dir, env, "git", "init", "--quiet", "--bare", source.Path)
	for _, args := range [][]string{{"add", "--all"}, {"commit", "--quiet", "--message=test"}} {
		runProgram(t, harness.Root(t), env, "git", append([]string{"--git-dir=" + source.Path, "--work-tree=."}, args...)...)
	}
	runProgram(t, dir, env, "git", "clone", "--quiet", "--depth=1", source.String(), "bivy")
	// -trimpath shares what `make dist` has compiled. Stamping is Go's default, unless this machine's settings differ.
	runProgram(t, filepath.Join(dir, "bivy"), env, "go", "install", "-trimpath", "-buildvcs=true", "./cmd/bivy")
	require.NoError(t, os.RemoveAll(dir))
	runProgram(t, into, nil, "chmod", "-R", "a+rX", ".")
	return filepath.Join(into, "bivy")
}

// ordinaryUser has no root, an empty home outside the checkout, and few variables.
type ordinaryUser struct {
	// top holds the home, and programs for the user to run.
	top, home string
	env       []string
	// identity is nil if the test's own user is an ordinary one.
	identity *syscall.Credential
}

func newOrdinaryUser(t *testing.T) *ordinaryUser {
	// TMPDIR may be private, or too long for the path of a Unix socket.
	top, err := os.MkdirTemp("/tmp", "bivy-")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(top)) })
	u := &ordinaryUser{top: top, home: filepath.Join(top, "home")}
	require.NoError(t, os.Chmod(top, 0o755))
	require.NoError(t, os.Mkdir(u.home, 0o755))
	u.env = []string{"HOME=" + u.home, "GOTOOLCHAIN=local", "GOPROXY=off"}
	if os.Geteuid() == 0 {
		const nobody = 65534
		u.identity = &syscall.Credential{Uid: nobody, Gid: nobody}
		require.NoError(t, os.Chown(u.home, nobody, nobody))
	} else {
		u.env = append(u.env, "GOCACHE="+strings.TrimSpace(runProgram(t, top, nil, "go", "env", "GOCACHE")))
	}
	u.provideTools(t)
	return u
}

// provideTools sets the user's PATH, and copies each tool that is out of the user's reach.
func (u *ordinaryUser) provideTools(t *testing.T) {
	bin := filepath.Join(u.top, "bin")
	require.NoError(t, os.Mkdir(bin, 0o755))
	u.env = append(u.env, "PATH="+bin+":/usr/bin:/bin")
	ask := func(program string, args ...string) string {
		return strings.TrimSpace(runProgram(t, harness.Root(t), nil, program, args...))
	}
	goRoot := ask("go", "env", "GOROOT")
	// Each has its program, and the folder that it cannot do without.
	for name, tool := range map[string]struct{ program, folder string }{
		"nomad":   {program: ask("sh", "-c", "command -v nomad")},
		"consul":  {program: ask("sh", "-c", "command -v consul")},
		"node":    {program: ask("node", "-p", "process.execPath")},
		"go":      {filepath.Join(goRoot, "bin", "go"), goRoot},
		"python3": {ask("python3", "-c", "import sys; print(sys.executable)"), ask("python3", "-c", "import sys; print(sys.base_prefix)")},
	} {
		program, err := filepath.EvalSymlinks(tool.program)
		require.NoError(t, err)
		if u.command(t.Context(), u.home, "test", "-x", program).Run() != nil {
			original, copied := program, filepath.Join(u.top, name)
			if tool.folder != "" {
				original, err = filepath.EvalSymlinks(tool.folder)
				require.NoError(t, err)
			}
			ask("cp", "-R", original, copied)
			ask("chmod", "-R", "a+rX", copied)
			program = copied + strings.TrimPrefix(program, original)
		}
		require.NoError(t, os.Symlink(program, filepath.Join(bin, name)))
	}
	require.NoError(t, os.Chmod(bin, 0o755))
}

func (u *ordinaryUser) command(ctx context.Context, dir, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, slices.Clone(u.env), &syscall.SysProcAttr{Credential: u.identity}
	return cmd
}

func (u *ordinaryUser) run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	return outputOf(t, u.command(t.Context(), dir, program, args...))
}

// tryStarters runs `bivy dev` in the first language's starter, and then puts each other one in its place.
func (u *ordinaryUser) tryStarters(t *testing.T, bivy string, languages []string, flags ...string) {
	var addresses map[string]string
	for i, language := range languages {
		dir := filepath.Join(u.home, filepath.Base(t.Name())+"-"+language)
		u.run(t, u.home, bivy, "init", language, dir)
		client := func(args ...string) string {
			// The first Go build compiles the standard library.
			ctx, cancel := context.WithTimeout(t.Context(), 4*harness.Patience)
			defer cancel()
			cmd := u.command(ctx, dir, bivy, args...)
			cmd.Env = append(cmd.Env, "BIVY_ADDR="+addresses["BIVY_ADDR"])
			return outputOf(t, cmd)
		}
		if i == 0 {
			addresses = u.startDev(t, bivy, dir, flags)
		} else {
			require.Contains(t, client("apply"), `Created function "hello"`)
		}
		require.Equal(t, "Hello, world!\n", client("invoke", "hello"), language)

		resp, err := http.Post(addresses["BIVY_ROUTER_ADDR"]+"/hello?name=Ada", "text/plain", strings.NewReader("Ada"))
		require.NoError(t, err)
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		require.Equal(t, "Hello, Ada!\n", string(body), language)
		harness.Eventually(t, language+" logs", func() error { return outputHolds(client("logs", "hello"), "greeting Ada") })
		client("destroy")
	}
}

// startDev returns the variables of the env file. When the test ends, it presses Ctrl-C.
func (u *ordinaryUser) startDev(t *testing.T, bivy, dir string, flags []string) map[string]string {
	log, err := os.Create(filepath.Join(t.TempDir(), "dev.log"))
	require.NoError(t, err)
	defer log.Close()
	cmd := u.command(context.Background(), dir, bivy, append([]string{"dev", "-api-addr", "127.0.0.1:0", "-router-addr", "127.0.0.1:0"}, flags...)...)
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the outcome is in ProcessState
	}()
	dataDir := filepath.Join(dir, ".bivy")
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt) // an early exit shows below
		defer time.AfterFunc(harness.Patience, func() { _ = cmd.Process.Kill() }).Stop()
		<-exited
		assert.True(t, cmd.ProcessState.Success(), "bivy dev: %s", cmd.ProcessState)
		left, err := devcluster.Processes(dataDir)
		assert.NoError(t, err)
		assert.Empty(t, left)
		assert.NoError(t, devcluster.Clean(dataDir))
		if t.Failed() {
			output, _ := os.ReadFile(log.Name())
			t.Logf("bivy dev:\n%s", output)
		}
	})

	for deadline := time.After(4 * harness.Patience); ; {
		if text, err := os.ReadFile(filepath.Join(dataDir, "env")); err == nil {
			variables := map[string]string{}
			for word := range strings.FieldsSeq(string(text)) {
				name, value, _ := strings.Cut(word, "=")
				variables[name] = value
			}
			return variables
		}
		select {
		case <-exited:
			t.Fatal("bivy dev exited while starting")
		case <-deadline:
			t.Fatal("bivy dev did not become ready")
		case <-time.After(50 * time.Millisecond):
		}
	}
}
