package overlap

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bivyfn/bivy/api"
)

func route(namespace, name, host, path string, methods ...string) *api.Route {
	return &api.Route{Metadata: api.Metadata{Namespace: namespace, Name: name}, Spec: api.RouteSpec{Host: host, Path: path, Methods: methods}}
}

func drawObject(t *rapid.T, name string) api.Object {
	pick := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "") }
	namespace := pick("a", "b", "c")
	if pick("route", "route", "queue") == "queue" {
		return &api.Queue{Metadata: api.Metadata{Namespace: namespace, Name: name}, Spec: api.QueueSpec{
			Type: pick(api.QueueJetStream, api.QueueNATSStreaming), Topic: pick("x", "y"), ResponseTopic: pick("", "z", "w"), ErrorTopic: pick("", "z", "v"),
		}}
	}
	path := pick("", "/x", "/:p") + pick("", "/y", "/:q") + pick("/", "/x", "/y", "/:r", "/*rest")
	return route(namespace, name, pick("", "one.test", "two.test"), path, strings.Fields(pick("", "GET", "HEAD", "GET POST", "POST"))...)
}

func TestTheIndexFindsWhatAScanWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var index Index
		held := map[string]api.Object{}
		for range 30 {
			name := rapid.StringMatching("[a-l]").Draw(t, "name")
			o := drawObject(t, name)
			var want []api.Overlap
			for _, other := range held {
				if other.Meta().Namespace != o.Meta().Namespace {
					want = append(want, Between(o, other)...)
				}
			}
			require.ElementsMatch(t, want, index.Find(o))
			index.Replace(held[name], o)
			held[name] = o
		}
		for _, o := range held {
			index.Replace(o, nil)
		}
		require.Empty(t, index.namespaces)
	})
}

func TestAnUpdateGainsWhatIsNewAndNothingElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, other := drawObject(t, "o"), drawObject(t, "other")
		other.Meta().Namespace = "theirs"
		var index Index
		index.Replace(nil, before)
		index.Replace(nil, other)
		require.Empty(t, index.Gains(before, before))
		for range 50 {
			after := drawObject(t, "o")
			after.Meta().Namespace = before.Meta().Namespace
			if shared := Between(after, other); len(Between(before, other)) == 0 && len(shared) > 0 && (shared[0].Takes || shared[0].Topic != "") {
				require.ElementsMatch(t, shared, index.Gains(before, after))
			}
		}
	})
}

func TestACatchAllRouteDoesNotStopAnotherNamespacesRoutes(t *testing.T) {
	var index Index
	for _, r := range []*api.Route{
		route("shop", "api", "", "/api/*rest"), route("shop", "site", "shop.test", "/*rest"), route("shop", "cart", "", "/cart", "GET"),
		route("other", "all", "", "/*rest"), route("third", "users", "", "/api/users/:id"),
	} {
		index.Replace(nil, r)
	}
	for r, want := range map[*api.Route][]string{
		route("shop", "new", "", "/api/login"):       nil,
		route("shop", "new", "shop.test", "/:page"):  nil,
		route("shop", "renamed", "", "/cart", "GET"): nil,
		route("shop", "new", "", "/cart", "POST"):    {"other"},
		route("shop", "new", "", "/blog"):            {"other"},
		route("shop", "new", "", "/api/users/admin"): {"third"},
		route("other", "new", "", "/api/login"):      {"shop"},
	} {
		var from []string
		for _, x := range index.Gains(nil, r) {
			from = append(from, x.Namespace)
		}
		require.Equal(t, want, from, "%+v", r.Spec)
	}
}

func TestASearchLooksAtNoUnrelatedRoutes(t *testing.T) {
	var index Index
	for i := range 2000 {
		index.Replace(nil, route("theirs", fmt.Sprint("a", i), "", fmt.Sprintf("/app%d/items", i)))
		index.Replace(nil, route("theirs", fmt.Sprint("b", i), "", fmt.Sprintf("/api/v%d/:id", i)))
		index.Replace(nil, route("ours", fmt.Sprint("c", i), "", fmt.Sprintf("/own/page%d/x/y", i)))
	}
	for path, want := range map[string]int{"/new": 0, "/app7/items": 1, "/:tenant/cart": 0, "/api/v7/*rest": 1, "/own/*rest": 0, "/:a/:b/:c/:d": 0} {
		require.Len(t, index.candidates(route("ours", "new", "", path), false), want, path)
	}
}

// claimer is a kind that says it can overlap, and has no rule here.
type claimer struct{ *api.Timer }

func (claimer) CanOverlap() bool { return true }

func TestAKindWithNoRuleTakesFromEveryNamespace(t *testing.T) {
	var index Index
	timer := &api.Timer{}
	require.Empty(t, index.Gains(nil, timer))
	require.Equal(t, []api.Overlap{{Object: api.KeyOf(timer), Namespace: api.AllNamespaces}}, index.Gains(nil, claimer{timer}))
	rapid.Check(t, func(t *rapid.T) { require.True(t, drawObject(t, "a").CanOverlap()) })
}
