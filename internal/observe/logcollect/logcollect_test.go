package logcollect

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/observe/logbook"
	"github.com/bivyfn/bivy/internal/workerapi"
)

var cart = workerapi.Version{Namespace: "shop", Function: "cart", UID: "u1", Number: 1}

// worker serves a book as a real one does.
type worker struct {
	book       *logbook.Book
	down, hung atomic.Bool
}

func newWorker() *worker { return &worker{book: logbook.New(4<<20, 4<<20)} }

func (w *worker) write(v workerapi.Version, text string) {
	w.book.Append(v.LogEntry("i", time.Now(), api.LogStdout, text))
}

func (w *worker) Logs(ctx context.Context, after uint64, wait time.Duration) (logbook.Page, error) {
	if w.hung.Load() {
		<-ctx.Done()
	}
	if w.down.Load() || ctx.Err() != nil {
		return logbook.Page{}, errors.New("no answer")
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return w.book.Next(ctx, logbook.Filter{}, after), nil
}

func function(v workerapi.Version) *api.Function {
	return &api.Function{Metadata: api.Metadata{Namespace: v.Namespace, Name: v.Function, UID: v.UID}}
}

func collectorOf(versions ...workerapi.Version) *Collector {
	c := New()
	for _, v := range versions {
		c.FunctionChanged(nil, function(v))
	}
	return c
}

func recent(t *testing.T, c *Collector, feeds ...*Feed) (texts []string) {
	for _, e := range c.Read(t.Context(), logbook.Query{Tail: 10_000}, 1, feeds).Entries {
		texts = append(texts, e.Text)
	}
	return texts
}

func TestOverlappingReadsTakeEachLineOnce(t *testing.T) {
	c, w := collectorOf(cart), newWorker()
	const lines = 1000 // more than one page
	for range lines {
		w.write(cart, strings.Repeat("x", 1000))
	}
	feed := c.NewFeed("shop", w)
	require.Len(t, recent(t, c, feed, feed, feed), lines)
}

func TestAWorkerIsBelievedOnlyAboutFunctionsOfItsNamespace(t *testing.T) {
	other, renamed := workerapi.Version{Namespace: "bank", Function: "pay", UID: "u2"}, cart
	renamed.UID = other.UID
	c, w := collectorOf(cart, other), newWorker()
	w.write(other, "another namespace")
	w.write(renamed, "another function's UID")
	w.write(cart, "its own")
	require.Equal(t, []string{"its own"}, recent(t, c, c.NewFeed("shop", w)))
}

func TestLinesGoWithTheirFunction(t *testing.T) {
	successor := cart
	successor.UID = "u2"
	c, w := collectorOf(cart), newWorker()
	feed := c.NewFeed("shop", w)
	w.write(cart, "first")
	feed.Flush(t.Context())
	c.FunctionChanged(function(cart), function(cart))
	require.Equal(t, []string{"first"}, recent(t, c), "an update keeps them")

	c.FunctionChanged(function(cart), function(successor))
	w.write(cart, "late")
	c.NoteEnd(cart, "i", "late too")
	w.write(successor, "new")
	require.Equal(t, []string{"new"}, recent(t, c, feed))
	c.FunctionChanged(function(successor), nil)
	require.Empty(t, recent(t, c))
}

func TestAnEndQuotesNoOutput(t *testing.T) {
	c := collectorOf(cart)
	c.NoteEnd(cart, "i", "it was killed by signal 9\n[shop/other@1] private")
	require.Equal(t, []string{"it was killed by signal 9 (most likely out of memory, unless someone sent it)"}, recent(t, c))
}

func TestAHungWorkerHoldsAReaderOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, hung, well := collectorOf(cart), newWorker(), newWorker()
		hung.hung.Store(true)
		well.write(cart, "here")
		began := time.Now()
		require.Equal(t, []string{"here"}, recent(t, c, c.NewFeed("shop", hung), c.NewFeed("shop", well)))
		require.Equal(t, Patience, time.Since(began))
	})
}

func TestFollowingOutlastsFailuresAndEndsWithTheWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, w := collectorOf(cart), newWorker()
		inUse, drop := context.WithCancel(t.Context())
		ended := make(chan struct{})
		w.down.Store(true)
		go func() {
			defer close(ended)
			c.NewFeed("shop", w).Follow(t.Context(), inUse)
		}()
		synctest.Wait()
		w.down.Store(false)

		query := logbook.Query{Wait: time.Minute, Term: 7}
		next := func(text string) {
			w.write(cart, text)
			page := c.Read(t.Context(), query, 7, nil)
			require.Len(t, page.Entries, 1)
			require.Equal(t, text, page.Entries[0].Text)
			query.After = page.Position
		}
		next("after an outage")
		drop()
		next("while it drains")
		require.Len(t, c.Read(t.Context(), query, 8, nil).Entries, 2, "a position of another term means nothing")
		w.down.Store(true)
		<-ended
	})
}
