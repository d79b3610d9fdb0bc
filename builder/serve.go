package builder

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/archive"
	"github.com/bivyfn/bivy/internal/jsonhttp"
)

// maxProgress allows for a log in which JSON escapes every byte.
const maxProgress = 8 * api.MaxBuildLog

// ServeHTTP answers the tasks of running builds. Each can reach only its own source, log and result.
func (m *Manager) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.handler.ServeHTTP(w, r) }

// admit answers an attempt's task until revoke is called.
func (m *Manager) admit(id string, a *attempt) (revoke func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.attempts[id] = a
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.attempts, id)
	}
}

func (m *Manager) routes() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, serve func(*attempt, http.ResponseWriter, *http.Request) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			token := cmp.Or(jsonhttp.Token(r), r.URL.Query().Get("token"))
			id, _, _ := strings.Cut(token, ".")
			m.mu.Lock()
			a := m.attempts[id]
			m.mu.Unlock()
			if a == nil || a.ctx.Err() != nil {
				jsonhttp.WriteError(w, errNotABuild)
			} else if err := a.proof.check(r.Context(), m.jobs, token); err != nil {
				jsonhttp.WriteError(w, err)
			} else if err := serve(a, w, r); err != nil {
				jsonhttp.WriteError(w, err)
			}
		})
	}
	handle("GET "+orderPath, func(a *attempt, w http.ResponseWriter, _ *http.Request) error {
		jsonhttp.Write(w, http.StatusOK, a.order)
		return nil
	})
	handle("GET "+sourcePath, m.sendSource)
	handle("POST "+progressPath, takeProgress)
	handle("PUT "+artifactPath+"{sum}", m.takeArtifact)
	return mux
}

func (m *Manager) sendSource(a *attempt, w http.ResponseWriter, r *http.Request) error {
	content, size, err := m.config.Archives.Open(r.Context(), a.order.Source.Sum)
	if err != nil {
		a.conclude(outcome{failure: "cannot read the source: " + api.AsError(err).Message})
		return err
	}
	defer content.Close()
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	_, _ = io.Copy(w, content) // the length tells the task of a short copy
	return nil
}

func takeProgress(a *attempt, w http.ResponseWriter, r *http.Request) error {
	var p progress
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxProgress)).Decode(&p); err != nil {
		return api.Errorf(api.ErrorInvalidArgument, "%v", err)
	}
	a.mu.Lock()
	// A report that the task gave up on may arrive after a later one.
	if p.Log.Start+int64(len(p.Log.Text)) > a.log.Start+int64(len(a.log.Text)) {
		a.log = excerpt{}.then(p.Log)
	}
	a.mu.Unlock()
	if p.Failure != "" {
		a.conclude(outcome{failure: p.Failure})
	}
	return nil
}

func (m *Manager) takeArtifact(a *attempt, _ http.ResponseWriter, r *http.Request) error {
	if !a.uploading.TryLock() {
		return api.Errorf(api.ErrorUnavailable, "this build is uploading already")
	}
	defer a.uploading.Unlock()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(a.ctx, cancel)()
	sum := api.Checksum{Type: api.ChecksumSHA256, Sum: r.PathValue("sum")}
	if err := archive.Receive(ctx, m.config.Archives, m.config.TempDir, sum, r.Body); err != nil {
		return err
	}
	a.conclude(outcome{artifact: sum})
	return nil
}
