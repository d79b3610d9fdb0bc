package workerapi

import (
	"context"
	"net/http"
	"net/url"
)

// IfIdleParameter makes a DELETE of an instance leave it alone if it has a connection.
const IfIdleParameter = "if_idle"

// Unloaded answers the DELETE of an instance.
type Unloaded struct {
	// Busy is set if the instance serves on, because of IfIdleParameter.
	Busy bool `json:"busy,omitempty"`
}

// UnloadIfIdle is Unload for an instance without a connection. Any other is busy, and serves on.
func (c Client) UnloadIfIdle(ctx context.Context, id string) (busy bool, err error) {
	var answer Unloaded
	err = c.call(ctx, http.MethodDelete, InstancesPath+"/"+url.PathEscape(id)+"?"+IfIdleParameter+"=true", nil, &answer)
	return answer.Busy, err
}
