package scheduler

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/workerapi"
)

func TestALastErrorQuotesNoNeighbour(t *testing.T) {
	const cause = "allocation 1 ended: it ran out of memory\n[shop/cart@2] mine\n[shop/cart-admin@1] theirs\nthe worker's"
	require.Equal(t, "allocation 1 ended: it ran out of memory\n[shop/cart@2] mine\nthe worker's",
		withoutNeighbours(cause, workerapi.Version{Namespace: "shop", Function: "cart", Number: 2}))
}
