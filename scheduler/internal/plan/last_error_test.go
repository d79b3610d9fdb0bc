package plan

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func TestALastErrorNamesTheVersionThatCannotBePlaced(t *testing.T) {
	f := newFixture(t)
	f.addEnvironment("e", 1)
	v := f.addFunction("f", "e", 0, 1)
	f.demand(v, 1)
	f.exhaust()
	require.Equal(t, 1, f.Activity(functionKey(v), f.clock).LastError.Version)
}

func TestALastErrorNamesTheInstanceThatEnded(t *testing.T) {
	f := newFixture(t)
	f.addEnvironment("e", api.Infinite)
	v := f.addFunction("f", "e", 0, 1)
	job, seen := f.run(v)
	f.place(job, StatusFailed)
	f.step(EndExplained{Job: job, Cause: "out of memory"})
	require.Equal(t, &api.Failure{Time: f.clock, Message: "an instance of version 1 ended: out of memory", Instance: seen.ID},
		f.Activity(functionKey(v), f.clock).LastError)
}

func TestALoadErrorStopsNamingAVersionThatHasStarted(t *testing.T) {
	f := newFixture(t)
	f.addEnvironment("e", api.Infinite)
	v := f.addFunction("f", "e", 1, 1)
	f.boot()
	f.step(Loaded{Instance: one[Load](f).Instance, Err: api.Errorf(api.ErrorLoadFailed, "no database")})
	require.Equal(t, 1, f.Activity(functionKey(v), f.clock).LastError.Version)
	f.pass(codeBackoff.Max)
	require.Len(t, f.loaded(), 1)
	require.Zero(t, f.Activity(functionKey(v), f.clock).LastError.Version)
}
