// Package program tells whether a bivy binary suits Nomad's nodes, and serves the running one to them.
package program

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
)

// ErrDynamic is for a binary that was built with cgo, which Go does wherever it finds a C compiler.
var ErrDynamic = errors.New("this bivy binary is linked to the C library, so it cannot start in every image or keep functions from gaining privileges: " +
	"use a release archive, or build it with CGO_ENABLED=0")

// architectures has Nomad's names, which are Go's.
var architectures = map[elf.Machine]string{
	elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_ARM: "arm", elf.EM_386: "386",
	elf.EM_PPC64: "ppc64le", elf.EM_S390: "s390x", elf.EM_RISCV: "riscv64", elf.EM_LOONGARCH: "loong64",
}

// Inspect returns the architecture of a static Linux program.
func Inspect(r io.ReaderAt) (arch string, err error) {
	file, err := elf.NewFile(r)
	if err != nil {
		return "", errors.New("the bivy binary is not a Linux program")
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", ErrDynamic
	}
	if arch = architectures[file.Machine]; arch == "" {
		return "", errors.New("the bivy binary is for " + file.Machine.String() + ", which Nomad does not run on")
	}
	return arch, nil
}

// CheckStatic fails if the running program is linked to the C library.
func CheckStatic() error {
	file, err := openOwn()
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := Inspect(file); errors.Is(err, ErrDynamic) {
		return fmt.Errorf("workers would run %s, but %w", file.Name(), err)
	}
	return nil
}

// Machine is the system and architecture of the nodes that can run this program. An empty arch stands for any.
func Machine() (system, arch string) {
	if runtime.GOOS == "darwin" {
		// Under Rosetta, Nomad reports another architecture than the node has.
		return runtime.GOOS, ""
	}
	return runtime.GOOS, runtime.GOARCH
}

func openOwn() (*os.File, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}
