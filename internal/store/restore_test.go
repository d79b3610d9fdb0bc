package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	consul "github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

const savedRevision = 90_000

// savedObjects makes functions that each have a package and a route.
func savedObjects(functions int) (objects []api.Object) {
	for i := range functions {
		name := fmt.Sprint("f", i)
		objects = append(objects, pkg(name), function(name, name), route(name, "/"+name, name))
	}
	for _, o := range objects {
		o.Meta().UID, o.Meta().ResourceVersion = uuid.NewString(), savedRevision
	}
	return objects
}

func mustPlan(t *testing.T, objects []api.Object) *Restoration {
	plan, err := PlanRestore(objects, savedRevision)
	require.NoError(t, err)
	return plan
}

func followed(t *testing.T, s *Store) (count func(api.Kind) int) {
	m := NewMirror(s, hclog.NewNullLogger())
	background(t, m.Run)
	return func(kind api.Kind) int {
		ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
		defer cancel()
		_, err := m.CatchUp(ctx)
		require.NoError(t, err)
		return m.Count(kind, api.AllNamespaces)
	}
}

func TestARestoredStoreKeepsItsRules(t *testing.T) {
	const functions = 200
	s, objects := emptyStore(t), savedObjects(functions)
	count := followed(t, s)
	// Together these pass the size of a transaction long before its number of operations.
	for i := range functions / 2 {
		objects[3*i].(*api.Package).Spec.Deployment = new(api.LiteralArchive(bytes.Repeat([]byte("x"), api.MaxLiteralSize)))
	}
	_, err := s.Restore(t.Context(), mustPlan(t, objects))
	require.NoError(t, err)
	require.Equal(t, functions, count(api.KindRoute))
	require.Len(t, checkRules(t), len(objects))

	_, err = write(t, s, api.ActionDelete, function("f1", ""))
	requireCode(t, api.ErrorInUse, err)
	_, err = write(t, s, api.ActionCreate, route("twin", "/f1", "f2"))
	requireCode(t, api.ErrorNameExists, err)
	require.Greater(t, mustWrite(t, s, api.ActionCreate, route("new", "/new", "f1"))[0].Meta().ResourceVersion, uint64(savedRevision))
	require.Equal(t, functions+1, count(api.KindRoute))

	_, err = s.Restore(t.Context(), mustPlan(t, savedObjects(1)))
	require.ErrorContains(t, err, `this one has function "f0"`)
}

// transactionHook lets a test step in before each transaction.
type transactionHook struct {
	count  atomic.Int32
	before func(n int32) error
}

func (h *transactionHook) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == "/v1/txn" {
		if err := h.before(h.count.Add(1)); err != nil {
			return nil, err
		}
	}
	return http.DefaultTransport.RoundTrip(r)
}

func hookedStore(t *testing.T, before func(n int32) error) *Store {
	c, err := consul.NewClient(&consul.Config{Address: consulAddr, HttpClient: &http.Client{Transport: &transactionHook{before: before}}})
	require.NoError(t, err)
	return New(c)
}

func TestAnInterruptedRestoreShowsNothingAndCanBeRunAgain(t *testing.T) {
	// One function takes a read, the mark, one batch and the commit.
	const batch, commit = 3, 4
	s := emptyStore(t)
	count := followed(t, s)
	restore := func(before func(n int32) error) error {
		_, err := hookedStore(t, before).Restore(t.Context(), mustPlan(t, savedObjects(1)))
		return err
	}
	failIf := func(fails bool) error {
		if fails {
			return errors.New("cut off")
		}
		return nil
	}

	require.Error(t, restore(func(n int32) error { return failIf(n == commit) }))
	left, _, err := s.Export(t.Context())
	require.NoError(t, err)
	require.Empty(t, left, "a restore that fails clears up")

	require.Error(t, restore(func(n int32) error { return failIf(n >= commit) }))
	require.Len(t, checkRules(t), 3, "a server that dies cannot")
	require.Zero(t, count(api.KindFunction))
	require.Zero(t, followed(t, s)(api.KindFunction))
	_, err = write(t, s, api.ActionCreate, pkg("other"))
	require.ErrorIs(t, err, errRestoring)
	_, _, err = s.Export(t.Context())
	require.ErrorIs(t, err, errRestoring)

	winner := mustPlan(t, savedObjects(3)[3:])
	require.ErrorIs(t, restore(func(n int32) (err error) {
		if n == batch {
			_, err = s.Restore(t.Context(), winner)
		}
		return err
	}), errConcurrentWrite)
	require.Len(t, checkRules(t), 6, "nothing of the earlier ones is left")
	require.Equal(t, 2, count(api.KindFunction))
}

func TestObjectsThatBreakARuleAreNotRestored(t *testing.T) {
	for cause, edit := range map[string]func(o []api.Object){
		"is there twice":                    func(o []api.Object) { o[3].Meta().Name = "f0" },
		`package "gone", which is missing`:  func(o []api.Object) { o[1].(*api.Function).Spec.Package = "gone" },
		"live version 2":                    func(o []api.Object) { o[1].(*api.Function).Status.Live = 2 },
		"pins version 4":                    func(o []api.Object) { o[2].(*api.Route).Spec.Function.Version = 4 },
		"the same requests":                 func(o []api.Object) { o[5].(*api.Route).Spec.Path = "/f0" },
		"resource_version":                  func(o []api.Object) { o[0].Meta().ResourceVersion++ },
		`route "a/b"`:                       func(o []api.Object) { o[2].Meta().Name = "a/b" },
		"too much for a Consul transaction": func(o []api.Object) { o[0].(*api.Package).Status.BuildLog = strings.Repeat("x", 400<<10) },
	} {
		objects := savedObjects(2)
		edit(objects)
		_, err := PlanRestore(objects, savedRevision)
		require.ErrorContains(t, err, cause)
	}
}

func TestARestoreCutsTiesToTheOldCluster(t *testing.T) {
	building, timer, queue := pkg("p"), &api.Timer{}, &api.Queue{}
	building.Status = api.PackageStatus{Build: api.BuildRunning, BuildID: "old", BuildAttempts: 2}
	for _, o := range []api.Object{building, timer, queue} {
		o.Meta().UID = "old"
		renew(o)
	}
	require.Equal(t, api.BuildPending, building.Status.Build)
	require.Zero(t, building.Status.BuildAttempts)
	require.NotContains(t, []string{building.Status.BuildID, building.Metadata.UID, timer.Metadata.UID}, "old")
	require.WithinDuration(t, time.Now(), timer.Metadata.UpdatedAt, time.Hour)
	require.Equal(t, "old", queue.Metadata.UID)
}

// The dump stands for clusters that are in use. If this fails, mend the code or add a format; leave the dump alone.
func TestKeysOfFormat1AreStillUnderstood(t *testing.T) {
	s := emptyStore(t)
	data, err := os.ReadFile("testdata/format1.json")
	require.NoError(t, err)
	var dump map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(data, &dump))
	for path, value := range dump {
		_, err := client.KV().Put(&consul.KVPair{Key: path, Value: value}, nil)
		require.NoError(t, err)
	}

	objects, revision, err := s.Export(t.Context())
	require.NoError(t, err)
	for _, o := range objects {
		require.JSONEq(t, string(dump[objectPath(api.KeyOf(o))]), string(encode(o)), "no field is lost")
		if _, ok := o.(api.EventTrigger); ok {
			records, err := s.TriggerRecords(t.Context(), o.Meta().UID)
			require.NoError(t, err)
			require.Equal(t, api.TriggerActive, records[o.Meta().UID].Status.State)
		}
	}
	count := followed(t, s)
	for _, kind := range []api.Kind{"environment", "package", "function", "route", "timer", "queue", "watch"} {
		require.NotZero(t, count(kind), kind)
	}
	_, err = write(t, s, api.ActionDelete, function("greet", ""))
	require.ErrorContains(t, err, `route "pinned"`)
	_, err = write(t, s, api.ActionCreate, route("twin", "/pinned", "greet"))
	requireCode(t, api.ErrorNameExists, err)
	require.Equal(t, revision+1, mustWrite(t, s, api.ActionCreate, route("new", "/new", "greet"))[0].Meta().ResourceVersion)
}
