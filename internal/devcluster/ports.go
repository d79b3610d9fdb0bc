package devcluster

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"

	"github.com/prometheus/procfs"
)

// Offsets into a block of ports.
const (
	guardPort = iota
	consulHTTP
	consulRPC
	consulSerf
	nomadHTTP
	nomadRPC
	nomadSerf
	nomadClientHTTP
	natsClient
	firstDynamic // the rest go to allocations

	blockSize = 500
)

// Blocks lie below the ports that Linux and macOS give to outgoing connections by default.
const lowestPort, highestPort = 10000, 32000

// portBlock is a run of ports that belongs to one cluster. Listening on the
// first is the claim: it holds across processes and users, and ends with its owner.
type portBlock struct {
	base  int
	guard net.Listener
}

// claimPorts finds a free block and notes it in the file memo. With
// reuse it prefers the block noted there, so that addresses outlast a restart.
func claimPorts(memo string, reuse bool) (*portBlock, error) {
	bases := candidateBlocks(ephemeralPorts())
	if text, err := os.ReadFile(memo); err == nil && reuse {
		if i := slices.IndexFunc(bases, func(base int) bool { return strconv.Itoa(base) == string(text) }); i > 0 {
			bases[0], bases[i] = bases[i], bases[0]
		}
	}
	var last error
	for _, base := range bases {
		block, err := claimBlock(base)
		if err != nil {
			last = err
			continue
		}
		if err := os.WriteFile(memo, []byte(strconv.Itoa(base)), 0o600); err != nil {
			block.release()
			return nil, err
		}
		return block, nil
	}
	return nil, fmt.Errorf("no %d free ports in a row between %d and %d: %w", blockSize, lowestPort, highestPort, last)
}

// candidateBlocks returns every block in random order, those that overlap the ephemeral range last.
func candidateBlocks(ephemeralLow, ephemeralHigh int) []int {
	var safe, risky []int
	for _, i := range rand.Perm((highestPort - lowestPort) / blockSize) {
		base := lowestPort + i*blockSize
		if base+blockSize <= ephemeralLow || base > ephemeralHigh {
			safe = append(safe, base)
		} else {
			risky = append(risky, base)
		}
	}
	return append(safe, risky...)
}

func ephemeralPorts() (low, high int) {
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if ports, _ := proc.SysctlInts("net.ipv4.ip_local_port_range"); len(ports) == 2 {
			return ports[0], ports[1]
		}
	}
	return 49152, 65535
}

func claimBlock(base int) (*portBlock, error) {
	b := &portBlock{base: base}
	var err error
	if b.guard, err = net.Listen("tcp", b.address(guardPort)); err != nil {
		return nil, err
	}
	for offset := guardPort + 1; offset < blockSize; offset++ {
		l, err := net.Listen("tcp", b.address(offset))
		if err != nil {
			return nil, errors.Join(err, b.guard.Close())
		}
		l.Close()
	}
	return b, nil
}

func (b *portBlock) port(offset int) int       { return b.base + offset }
func (b *portBlock) address(offset int) string { return "127.0.0.1:" + strconv.Itoa(b.port(offset)) }
func (b *portBlock) url(offset int) string     { return "http://" + b.address(offset) }
func (b *portBlock) release()                  { b.guard.Close() }
