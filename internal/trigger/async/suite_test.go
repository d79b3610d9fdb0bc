package async_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/triggertest"
)

func TestSuite(t *testing.T) {
	triggertest.Run(t, func(r *triggertest.Rig) triggertest.Kind {
		return triggertest.Kind{Fire: func(word string) {
			_, err := r.Calls.Accept(httptest.NewRequest(http.MethodPost, "/", strings.NewReader(word)), api.DefaultNamespace, triggertest.Target.Name, 0)
			require.NoError(r, err)
		}}
	})
}
