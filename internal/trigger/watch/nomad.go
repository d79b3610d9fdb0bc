package watch

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// followNomad sends the events of one topic and namespace, from the feed that all watches share.
func (w *watcher) followNomad(ctx context.Context) error {
	for {
		if err := w.followFeed(ctx); !errors.Is(err, errFeedReplaced) {
			return err
		}
		w.resumed = true
	}
}

func (w *watcher) followFeed(ctx context.Context) error {
	topics := feedTopics(w.source.config.allowsNodes())
	latest, err := latestNomadIndex(ctx, w.source.nomad, topics)
	if err != nil {
		return err
	}
	feed, err := w.source.feeds.join(ctx, w.source.nomad, topics, w.Trigger.Meta().Namespace, latest)
	if err != nil {
		return err
	}
	defer w.source.feeds.leave(feed)
	if at := w.cursor.Position.Index; !w.resumed || at > latest {
		if w.resumed {
			w.Report(fmt.Errorf("gap: Nomad's index went back from %d to %d, as after a restore; events may have been missed", at, latest))
		}
		w.moveTo(endOf(latest))
	}
	if err := w.save(ctx); err != nil {
		return err
	}
	w.SetActive()
	w.lagging = func() bool { return feed.lags(w.cursor.Position) }

	tick := time.NewTicker(saveInterval)
	defer tick.Stop()
	for ctx.Err() == nil {
		next := feed.after(w.cursor.Position)
		if next.lostUpTo != 0 {
			if err := w.bridgeGap(ctx, w.cursor.Position.Index, next.lostUpTo); err != nil {
				return err
			}
		}
		if err := w.sendAll(ctx, next.events); err != nil {
			return err
		}
		w.moveTo(next.position)
		if err := w.saveIfDue(ctx); err != nil {
			return err
		}
		if next.err != nil {
			return next.err
		}
		if next.more != nil {
			select {
			case <-next.more:
			case <-tick.C:
			case <-ctx.Done():
			}
		}
	}
	return nil
}

func (w *watcher) moveTo(p feedPosition) {
	if p != w.cursor.Position {
		w.cursor.Position, w.unsaved = p, true
	}
}

func (w *watcher) sendAll(ctx context.Context, events []nomadEvent) error {
	for _, e := range events {
		visible := e.objectType == nodeTopic || e.namespace == w.Trigger.Meta().Namespace
		if visible && e.objectType == w.spec.Topic && w.wants(e.event) {
			if err := w.send(ctx, e.event); err != nil {
				return err
			}
		}
	}
	return nil
}
