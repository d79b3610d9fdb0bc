package server

import (
	"context"
	"slices"
	"sync"
)

// lifecycle owns a server's goroutines. The first to fail stops them all.
type lifecycle struct {
	ctx    context.Context
	stop   context.CancelFunc
	layers []*layer

	once    sync.Once
	failure error
}

// layer is a set of goroutines that stop together.
type layer struct {
	life    *lifecycle
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	closers []func()
}

func newLifecycle(ctx context.Context) *lifecycle {
	ctx, stop := context.WithCancel(ctx)
	return &lifecycle{ctx: ctx, stop: stop}
}

// layer adds a layer, which stops before all that were added earlier.
func (l *lifecycle) layer() *layer {
	ctx, stop := context.WithCancel(context.WithoutCancel(l.ctx))
	added := &layer{life: l, ctx: ctx, stop: stop}
	l.layers = append(l.layers, added)
	return added
}

func (l *lifecycle) fail(err error) {
	l.once.Do(func() { l.failure = err })
	l.stop()
}

func (l *lifecycle) wait() error {
	<-l.ctx.Done()
	for _, layer := range slices.Backward(l.layers) {
		layer.stop()
		layer.running.Wait()
		for _, closer := range layer.closers {
			closer()
		}
	}
	return l.failure
}

func (l *layer) run(work func(context.Context) error) {
	l.running.Go(func() {
		if err := work(l.ctx); err != nil && l.ctx.Err() == nil {
			l.life.fail(err)
		}
	})
}

// closeAfter has closer called once the layer's goroutines have ended.
func (l *layer) closeAfter(closer func()) { l.closers = append(l.closers, closer) }
