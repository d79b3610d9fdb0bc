package traffic

import (
	"cmp"
	"slices"
	"time"

	"github.com/bivyfn/bivy/api"
)

// Query selects the functions of some namespaces or of api.AllNamespaces, or just the one with a UID.
type Query struct {
	Namespaces []string `json:"namespaces"`
	UID        string   `json:"uid,omitempty"`
}

func (q Query) selects(f Function) bool {
	return (slices.Contains(q.Namespaces, api.AllNamespaces) || slices.Contains(q.Namespaces, f.Namespace)) && (q.UID == "" || q.UID == f.UID)
}

// Recent is one server's answer to a Query.
type Recent struct {
	// Slots holds the total of each step that had calls.
	Slots     map[int64]Counts `json:"slots"`
	Functions []FunctionCounts `json:"functions"`
	// UntrustedProxy is the server's entry in api.Traffic's UntrustedProxies, if it has one.
	UntrustedProxy string `json:"untrusted_proxy,omitempty"`
}

// FunctionCounts is one function's part of Recent.
type FunctionCounts struct {
	Namespace      string          `json:"namespace"`
	Name           string          `json:"name"`
	Counts         Counts          `json:"counts"`
	LastFailedCall *api.FailedCall `json:"last_failed_call,omitempty"`
}

// Recent reports up to now. A function that is asked for by UID is listed even without recent calls, for its last failure.
func (r *Recorder) Recent(q Query, now time.Time) Recent {
	r.mu.Lock()
	defer r.mu.Unlock()
	// now may have been read just before Run began a newer slot, which must not look like a clock that was set back.
	if slotOf(now) == r.slot-1 {
		now = now.Add(step)
	}
	r.advance(now)
	recent := Recent{Slots: map[int64]Counts{}}
	for f, rec := range r.records {
		if !q.selects(f) {
			continue
		}
		var whole Counts
		include := func(s *sample) {
			whole.add(&s.Counts)
			total := recent.Slots[s.slot]
			total.add(&s.Counts)
			recent.Slots[s.slot] = total
		}
		for i := range rec.history {
			include(&rec.history[i])
		}
		if present := rec.unsettled(); present != (Counts{}) {
			include(&sample{r.slot, present})
		}
		if whole.Calls > 0 || q.UID != "" {
			recent.Functions = append(recent.Functions, FunctionCounts{f.Namespace, f.Name, whole, rec.lastFailedCall()})
		}
	}
	return recent
}

// Merge adds up the servers' answers.
func Merge(answers []Recent, now time.Time) api.Traffic {
	var series [slots]Counts
	first := slotOf(now) - slots + 1
	for _, answer := range answers {
		for slot, counts := range answer.Slots {
			// Another server's clock may differ, and its calls count all the same.
			series[min(max(slot-first, 0), slots-1)].add(&counts)
		}
	}
	merged := api.Traffic{Step: api.Duration(step), Functions: mergeFunctions(answers)}
	var total Counts
	for i := range series {
		total.add(&series[i])
		start := time.Unix((first+int64(i))*int64(step/time.Second), 0).UTC()
		merged.Series = append(merged.Series, api.TrafficPoint{Time: start, TrafficSummary: series[i].summary()})
	}
	merged.Total = total.summary()
	for _, answer := range answers {
		if peer := answer.UntrustedProxy; peer != "" && !slices.Contains(merged.UntrustedProxies, peer) {
			merged.UntrustedProxies = append(merged.UntrustedProxies, peer)
		}
	}
	return merged
}

func mergeFunctions(answers []Recent) []api.FunctionTraffic {
	sums := map[Function]*FunctionCounts{}
	for _, answer := range answers {
		for _, f := range answer.Functions {
			name := Function{Namespace: f.Namespace, Name: f.Name}
			sum := sums[name]
			if sum == nil {
				sums[name] = &f
				continue
			}
			sum.Counts.add(&f.Counts)
			if failed := f.LastFailedCall; failed != nil && (sum.LastFailedCall == nil || failed.Time.After(sum.LastFailedCall.Time)) {
				sum.LastFailedCall = failed
			}
		}
	}
	functions := make([]api.FunctionTraffic, 0, len(sums))
	for _, f := range sums {
		functions = append(functions, api.FunctionTraffic{
			Namespace: f.Namespace, Name: f.Name, TrafficSummary: f.Counts.summary(), LastFailedCall: f.LastFailedCall,
		})
	}
	slices.SortFunc(functions, func(a, b api.FunctionTraffic) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return functions
}
