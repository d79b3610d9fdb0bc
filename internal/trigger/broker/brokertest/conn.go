package brokertest

import (
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/trigger/broker"
)

// connCases use a broker by itself.
var connCases = map[string]func(*Rig){
	"each subscription gets each message whole, unless it is too large": func(r *Rig) {
		conn := r.Dial("other")
		defer conn.Close()
		require.NoError(r, conn.Ping(r.Context()))
		subscriptions := []func() broker.Message{r.subscribe(conn, "in", false), r.Read("in")}
		require.InDelta(r, 1<<20, conn.MaxSize(), 8<<10, "the cases need a limit of about 1 MiB")
		require.ErrorIs(r, conn.Publish(r.Context(), "in", broker.Content{Data: make([]byte, conn.MaxSize()+1)}), broker.ErrTooLarge)
		sent := broker.Content{Key: []byte("key"), Header: map[string][]string{"Tag": {"a", "b"}}, Data: []byte("\x00\xff")}
		require.NoError(r, conn.Publish(r.Context(), "in", sent))
		for _, next := range subscriptions {
			got := next()
			require.Equal(r, sent.Data, got.Data)
			if r.Server.Keys {
				require.Equal(r, sent.Key, got.Key)
			}
			if r.Server.Headers {
				require.Equal(r, sent.Header["Tag"], got.Header["Tag"])
			}
		}
	},

	"what is not acknowledged comes again, with the same ID": func(r *Rig) {
		conn := r.Dial("reader")
		next := r.subscribe(conn, "in", false)
		r.Send("same", "same")
		acknowledged := next()
		require.NoError(r, acknowledged.Ack())
		first := next()
		if first.Return != nil {
			first.Return()
		}
		conn.Close()

		conn = r.Dial("reader")
		defer conn.Close()
		again := r.subscribe(conn, "in", false)()
		require.Equal(r, first.ID, again.ID)
		require.True(r, again.Repeated)
		require.Equal(r, r.Server.Ordered, again.Ordered)
		require.Equal(r, r.Server.NoIDs, first.ID == "")
		require.Equal(r, r.Server.NoIDs, first.ID == acknowledged.ID)
	},
}
