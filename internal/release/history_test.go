package release

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bivyfn/bivy/api"
)

var epoch = time.Unix(1_700_000_000, 0)

func packageOf(code string) *api.Package {
	return &api.Package{Status: api.PackageStatus{Build: api.BuildNone, Artifact: api.LiteralArchive([]byte(code)).Checksum}}
}

func TestRelease(t *testing.T) {
	fn := &api.Function{}
	step := func(code string, outcomes map[int]Outcome, live, newest int) {
		t.Helper()
		Advance(fn, packageOf(code), outcomes, epoch)
		require.Equal(t, []int{live, newest}, []int{fn.Status.Live, fn.Status.Newest().Number})
	}
	building := packageOf("a")
	building.Status.Build = api.BuildRunning
	require.False(t, Advance(fn, building, nil, epoch))

	step("a", nil, 1, 1)
	step("broken", nil, 1, 2)
	step("broken", map[int]Outcome{2: {api.VersionFailed, "SyntaxError"}}, 1, 2)
	require.Equal(t, "SyntaxError", fn.Status.Version(2).Error)
	step("a", nil, 1, 2) // back to what is live
	step("b", nil, 1, 3)
	step("a", map[int]Outcome{3: {State: api.VersionLoaded}}, 1, 3) // withdrawn while it loaded
	step("b", nil, 1, 3)                                            // it has to load again
	step("b", map[int]Outcome{3: {State: api.VersionLoaded}}, 3, 3)
	require.Equal(t, 1, fn.Status.Previous)

	fn.Spec.RolledBackTo = 1
	step("b", nil, 3, 3)
	step("b", map[int]Outcome{1: {State: api.VersionLoaded}}, 1, 3)
	step("c", nil, 1, 3) // the package no longer counts
	fn.Spec.Entrypoint = "other"
	step("c", nil, 1, 4)
	require.Equal(t, fn.Status.Version(1).Artifact, fn.Status.Version(4).Artifact, "new settings keep the old code")
	fn.Spec.RolledBackTo = 0
	step("c", nil, 1, 5)
	require.Equal(t, packageOf("c").Status.Artifact, fn.Status.Version(5).Artifact)
}

func TestHistoryKeepsItsRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fn, pinned := &api.Function{}, map[int]bool{}
		status := &fn.Status
		for range rapid.IntRange(1, 60).Draw(t, "steps") {
			pkg := packageOf(rapid.StringMatching("[a-f]").Draw(t, "code"))
			outcomes := map[int]Outcome{}
			if newest := status.Newest(); newest != nil {
				outcomes[newest.Number] = Outcome{State: rapid.SampledFrom([]api.VersionState{api.VersionLoaded, api.VersionFailed}).Draw(t, "state")}
				if rapid.IntRange(0, 9).Draw(t, "pin") == 9 {
					pinned[newest.Number] = true
				}
			}
			live := status.Live
			for range 2 {
				previous := status.Previous
				Advance(fn, pkg, outcomes, epoch)
				if live != 0 && (previous != 0 || status.Version(live).State != api.VersionFailed) {
					previous = live
				}
				Trim(fn, pinned)
				outcomes = map[int]Outcome{}
				if rapid.Bool().Draw(t, "loads") {
					outcomes[status.Newest().Number] = Outcome{State: api.VersionLoaded}
				}
				if live != 0 && status.Live != live {
					require.Equal(t, api.VersionLoaded, status.Version(0).State)
					require.Equal(t, previous, status.Previous)
				}
				live = status.Live
			}
			require.False(t, Due(fn, pkg))
			require.False(t, Advance(fn, pkg, nil, epoch))
			require.NotNil(t, status.Version(status.Live))
			require.NotNil(t, status.Version(status.Previous))
			for number := range pinned {
				require.NotNil(t, status.Version(number))
			}
			require.LessOrEqual(t, len(status.Versions), keptVersions+2+len(pinned))
		}
	})
}

func TestShortenKeepsBothEnds(t *testing.T) {
	short := Shorten("first" + strings.Repeat("é", maxErrorSize) + "last")
	require.LessOrEqual(t, len(short), maxErrorSize)
	require.True(t, utf8.ValidString(short))
	require.Regexp(t, `(?s)^first.*last$`, short)
}

func TestTheVersionOfARollbackIsKeptUntilItIsLive(t *testing.T) {
	fn := &api.Function{Spec: api.FunctionSpec{RolledBackTo: 1}, Status: api.FunctionStatus{Live: 20}}
	for number := 1; number <= 20; number++ {
		fn.Status.Versions = append(fn.Status.Versions, api.FunctionVersion{Number: number})
	}
	Trim(fn, nil)
	require.NotNil(t, fn.Status.Version(1))
	require.Len(t, fn.Status.Versions, keptVersions+1)
}

func TestAFirstVersionThatFailedIsNoTargetOfARollback(t *testing.T) {
	fn := &api.Function{}
	Advance(fn, packageOf("broken"), nil, epoch)
	Advance(fn, packageOf("good"), map[int]Outcome{1: {api.VersionFailed, "SyntaxError"}}, epoch)
	Advance(fn, packageOf("good"), map[int]Outcome{2: {State: api.VersionLoaded}}, epoch)
	require.Equal(t, []int{2, 0}, []int{fn.Status.Live, fn.Status.Previous})
}
