package spelling

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheNearestWordIsOffered(t *testing.T) {
	choices := []string{"fn", "queue", "route", "router", "environment"}
	for typed, want := range map[string]string{
		"rout": "route", "routerr": "router", "QUEUE": "queue", "quuee": "queue", "env": "environment",
		"en": "fn", "xy": "", "timer": "", "": "", strings.Repeat("e", 1<<20): "",
	} {
		require.Equal(t, want, Nearest(typed, choices, 2), "%.20s", typed)
	}
	require.Empty(t, Nearest("quuee", choices, 1))
}
