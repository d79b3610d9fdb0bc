//go:build !linux

package confine

import "context"

func seal() error { return nil }

// ReapOrphans has nothing to do: only Linux makes a task process 1.
func ReapOrphans(context.Context) {}
