package task

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"

	"github.com/bivyfn/bivy/internal/runtimes"
)

// shellOperators would reach the program as arguments, which is never what was meant.
var shellOperators = []string{"&&", "||", "|", ">", ">>", "2>&1"}

// runCommand runs a user's build command in the source folder.
func runCommand(ctx context.Context, command, source string, output *os.File) error {
	words, err := shellquote.Split(command)
	if err != nil {
		return fmt.Errorf("cannot split the build command %.200q into words: %w", command, err)
	}
	if len(words) == 0 {
		return errors.New("the build command is blank")
	}
	if i := slices.IndexFunc(words, func(w string) bool { return slices.Contains(shellOperators, w) }); i >= 0 {
		return fmt.Errorf("the build command has %q, but no shell runs it: use a script, or sh -c '...'", words[i])
	}
	program, err := findProgram(words[0], source)
	if err != nil {
		return err
	}
	// The script is the program or, as in `sh build`, its first argument.
	script := words[0]
	if len(words) > 1 && slices.Contains([]string{"sh", "bash"}, filepath.Base(script)) {
		script = words[1]
	}
	if err := runtimes.NormalizeScripts(source, script); err != nil {
		return err
	}
	run := func(program string, args ...string) error {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = source, output, output
		return cmd.Run()
	}
	if err = run(program, words[1:]...); errors.Is(err, syscall.ENOEXEC) {
		// A script with no #! line, which a shell would run too.
		err = run("/bin/sh", append([]string{program}, words[1:]...)...)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot run %q: the interpreter on its #! line is missing", words[0])
	}
	return explainExit(err)
}

// findProgram looks on PATH, and then in the source, where it makes up for a lost run bit.
func findProgram(name, source string) (string, error) {
	if filepath.IsAbs(name) || !strings.Contains(name, "/") {
		if found, err := exec.LookPath(name); err == nil {
			return found, nil
		}
	}
	file := filepath.Join(source, name)
	info, err := os.Stat(file)
	if err != nil || !info.Mode().IsRegular() || !filepath.IsLocal(name) {
		return "", fmt.Errorf("the build command's program %.200q is neither in the source nor installed where the build runs", name)
	}
	if info.Mode()&0o100 == 0 {
		err = os.Chmod(file, info.Mode()|0o111)
	}
	return file, err
}

func explainExit(err error) error {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	switch status, _ := exit.Sys().(syscall.WaitStatus); {
	case !status.Signaled():
		return fmt.Errorf("the build command exited with status %d", exit.ExitCode())
	case status.Signal() == syscall.SIGKILL:
		return errors.New("the build command was killed; if it ran out of memory, raise the server's builds.memory")
	default:
		return fmt.Errorf("the build command ended with %w", err)
	}
}
