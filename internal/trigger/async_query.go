package trigger

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bivyfn/bivy/api"
)

const (
	defaultInvocationPage = 100
	maxInvocationPage     = 1000
)

// subjectWord matches what can stand in a subject without changing its meaning.
var subjectWord = regexp.MustCompile(`^[\w-]{1,128}$`)

func checkWord(what, word string) error {
	if !subjectWord.MatchString(word) {
		return api.Errorf(api.ErrorInvalidArgument, "%.80q is not a valid %s", word, what)
	}
	return nil
}

// Get describes a call, with its result if it has finished.
func (v *Invocations) Get(ctx context.Context, namespace, id string) (*api.Invocation, error) {
	_, call, err := v.find(ctx, namespace, id)
	if err != nil {
		return nil, v.brokerError(err)
	}
	call.record.Result = call.Result
	return &call.record.Invocation, nil
}

// find looks in the order in which a call moves, so that it cannot miss one that is moving.
func (v *Invocations) find(ctx context.Context, namespace, id string) (*shelves, *storedCall, error) {
	if err := cmp.Or(checkWord("namespace", namespace), checkWord("invocation ID", id)); err != nil {
		return nil, nil, err
	}
	all, err := v.shelves(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, s := range []shelf{callShelf, resultShelf, deadShelf, callShelf, resultShelf} {
		call, err := all.get(ctx, s, namespace, "*", id)
		if err != nil {
			return nil, nil, err
		}
		if call != nil && s.owns(call.record) {
			call.record, err = all.current(ctx, s, call.record)
			return all, call, err
		}
	}
	return nil, nil, api.Errorf(api.ErrorNotFound, "invocation %q: it was never accepted in this namespace, or has expired", id)
}

// owns is false for the notes on a call that another shelf holds.
func (s shelf) owns(r callRecord) bool { return s != resultShelf || r.State == api.InvocationSucceeded }

// current is a record as users see it: a call runs until it has left callShelf.
func (all *shelves) current(ctx context.Context, s shelf, r callRecord) (_ callRecord, err error) {
	if s == callShelf {
		if r, err = all.progress(ctx, r); r.finished() {
			r.State, r.Finished = api.InvocationRunning, time.Time{}
		}
	}
	return r, err
}

// Retry queues a dead call again.
func (v *Invocations) Retry(ctx context.Context, namespace, id string) (*api.Invocation, error) {
	all, dead, err := v.find(ctx, namespace, id)
	if err != nil {
		return nil, v.brokerError(err)
	}
	r := dead.record
	if r.State != api.InvocationDead {
		return nil, api.Errorf(api.ErrorConflict, "the state of invocation %s is %s; only a dead one can be retried", id, r.State)
	}
	r.State, r.Queued, r.Finished, r.Failures = api.InvocationQueued, time.Now().UTC(), time.Time{}, 0
	if err := v.enqueue(ctx, storedCall{record: r, Request: dead.Request}, jetstream.WithExpectLastSequencePerSubject(0)); err != nil {
		return nil, err
	}
	_ = all.remove(ctx, deadShelf, dead) // if this fails, the end of the call removes or replaces the letter
	return &r.Invocation, nil
}

// List gives unfinished calls, then dead ones, then those that succeeded, each oldest first.
func (v *Invocations) List(ctx context.Context, namespace string, q api.InvocationQuery) (*api.Page[api.Invocation], error) {
	order, from, err := planList(namespace, q)
	if err != nil {
		return nil, err
	}
	all, err := v.shelves(ctx)
	if err != nil {
		return nil, err
	}
	page := &api.Page[api.Invocation]{Items: []api.Invocation{}}
	for _, s := range order {
		want := cmp.Or(q.Limit, defaultInvocationPage) - len(page.Items)
		if want > 0 {
			if from, err = all.scan(ctx, s, s.subject(namespace, cmp.Or(q.Function, "*"), "*"), from, want, q.State, page); err != nil {
				return nil, v.brokerError(err)
			}
		}
		if from != 0 {
			page.Next = string(s) + "-" + strconv.FormatUint(from, 10)
			break
		}
		from = 1
	}
	return page, nil
}

// planList gives the shelves that are left to read, and the sequence to start from in the first.
func planList(namespace string, q api.InvocationQuery) (order []shelf, from uint64, err error) {
	if namespace != api.AllNamespaces {
		err = checkWord("namespace", namespace)
	}
	if q.Function != "" {
		err = cmp.Or(err, checkWord("function name", q.Function))
	}
	if q.Limit < 0 || q.Limit > maxInvocationPage {
		err = api.Errorf(api.ErrorInvalidArgument, "limit: must be between 1 and %d", maxInvocationPage)
	}
	switch q.State {
	case "":
		order = []shelf{callShelf, deadShelf, resultShelf}
	case api.InvocationQueued, api.InvocationRunning:
		order = []shelf{callShelf}
	case api.InvocationDead:
		order = []shelf{deadShelf}
	case api.InvocationSucceeded:
		order = []shelf{resultShelf}
	default:
		err = api.Errorf(api.ErrorInvalidArgument, "state: %.40q is not queued, running, succeeded or dead", q.State)
	}
	if err != nil || q.After == "" {
		return order, 1, err
	}
	name, number, _ := strings.Cut(q.After, "-")
	first := slices.Index(order, shelf(name))
	if from, err = strconv.ParseUint(number, 10, 63); err != nil || from == 0 || first < 0 {
		return nil, 0, api.Errorf(api.ErrorInvalidArgument, "after: %.40q is not the \"next\" of a page of this list", q.After)
	}
	return order[first:], from, nil
}

// scan reads up to count records into page. It returns where to go on, or zero at the shelf's end.
func (all *shelves) scan(ctx context.Context, s shelf, filter string, from uint64, count int, state api.InvocationState, page *api.Page[api.Invocation]) (uint64, error) {
	consumer, err := all.js.CreateConsumer(ctx, s.stream(), jetstream.ConsumerConfig{
		FilterSubject: filter, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from, HeadersOnly: true,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return 0, err
	}
	info := consumer.CachedInfo()
	defer func() { _ = all.js.DeleteConsumer(ctx, s.stream(), info.Name) }() // it would expire anyway
	if info.NumPending == 0 {
		return 0, nil
	}
	batch, err := consumer.FetchNoWait(count)
	if err != nil {
		return 0, err
	}
	for msg := range batch.Messages() {
		meta, err := msg.Metadata()
		if err != nil {
			return 0, err
		}
		if from = meta.Sequence.Stream + 1; meta.NumPending == 0 {
			from = 0
		}
		r, err := decodeRecord(msg.Headers())
		if err == nil {
			r, err = all.current(ctx, s, r)
		}
		if err != nil {
			return 0, err
		}
		if s.owns(r) && (state == "" || r.State == state) {
			page.Items = append(page.Items, r.Invocation)
		}
	}
	return from, batch.Error()
}
