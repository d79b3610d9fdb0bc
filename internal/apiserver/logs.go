package apiserver

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/observe/logbook"
)

const (
	// logPoll is how long a follower takes to notice that its function was deleted.
	logPoll = 3 * time.Second
	// logGap merges a busy log's lines into few reads.
	logGap = 50 * time.Millisecond
	// logWriteLimit frees what a client that has stopped reading holds.
	logWriteLimit = 5 * time.Minute
)

// logRetry paces the search for a new scheduler.
var logRetry = blocking.Backoff{First: 250 * time.Millisecond, Max: 250 * time.Millisecond}

func (s *server) functionLogs(r *request) (any, error) {
	key := r.key(api.KindFunction)
	o, _, err := s.current(r.Context(), key)
	if err != nil {
		return nil, err
	}
	uid := o.Meta().UID
	return nil, s.serveLogs(r, logbook.Filter{UID: uid, Namespace: key.Namespace}, func() error {
		if f := s.Mirror.Function(key.Namespace, key.Name); f == nil || f.Metadata.UID != uid {
			return api.Errorf(api.ErrorNotFound, "%s was deleted", key)
		}
		return nil
	})
}

func (s *server) namespaceLogs(r *request) (any, error) {
	return nil, s.serveLogs(r, logbook.Filter{Namespace: r.namespace}, func() error { return nil })
}

func (r *request) logQuery() (q logbook.Query, follow bool, err error) {
	if q.Tail, err = strconv.Atoi(cmp.Or(r.query("tail"), strconv.Itoa(math.MaxInt32))); err != nil || q.Tail < 0 {
		return q, false, api.Errorf(api.ErrorInvalidArgument, "tail: %.40q is not a whole number of at least 0", r.query("tail"))
	}
	if follow, err = parseFlag("follow", r.query("follow")); err != nil {
		return q, false, err
	}
	if text := r.query("since"); text != "" {
		q.Since, err = logbook.ParseSince(text, time.Now())
	}
	return q, follow, err
}

// serveLogs returns an error only before it has begun to answer. A follower goes on until ended gives a reason.
func (s *server) serveLogs(r *request, filter logbook.Filter, ended func() error) error {
	q, follow, err := r.logQuery()
	if err != nil {
		return err
	}
	q.Filter = filter
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.Life, cancel)()
	page, err := s.Scheduler.Logs(ctx, q)
	if err != nil {
		return err
	}
	r.w.Header().Set("Content-Type", "application/x-ndjson")
	r.w.Header().Set("Cache-Control", "no-store")
	encoder, control := json.NewEncoder(r.w), http.NewResponseController(r.w)
	// A writer without deadlines only lacks the limit.
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	var reader logbook.Reader
	for {
		_ = control.SetWriteDeadline(time.Now().Add(logWriteLimit))
		for _, line := range reader.Lines(page) {
			if (r.namespace != api.AllNamespaces || r.covers(line.Namespace)) && !line.Time.Before(q.Since) && encoder.Encode(line) != nil {
				return nil
			}
		}
		if control.Flush() != nil || !follow {
			return nil
		}
		if page, err = s.nextLogs(ctx, filter, page, func() error { return cmp.Or(s.authorize(r), ended()) }); err != nil {
			_ = encoder.Encode(map[string]*api.Error{"error": api.AsError(err)}) // a caller that has left cannot be told
			return nil
		}
	}
}

// nextLogs waits out a change of scheduler, however long it takes.
func (s *server) nextLogs(ctx context.Context, filter logbook.Filter, last logbook.Page, ended func() error) (page logbook.Page, err error) {
	if !last.More {
		blocking.Sleep(ctx, logGap)
	}
	err = logRetry.Do(ctx, func() (err error) {
		if err := cmp.Or(ctx.Err(), ended()); err != nil {
			return blocking.Permanent(err)
		}
		page, err = s.Scheduler.Logs(ctx, logbook.Query{Filter: filter, Wait: logPoll, After: last.Position, Term: last.Term})
		return err
	}, nil)
	if err != nil && ctx.Err() != nil {
		err = api.Errorf(api.ErrorUnavailable, "the API server is stopping")
	}
	return page, err
}
