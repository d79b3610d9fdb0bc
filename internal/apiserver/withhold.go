package apiserver

import (
	"strings"

	"github.com/bivyfn/bivy/api"
)

// withheld stands for a message that may quote the output of users' code.
const withheld = "withheld, as the Nomad token lacks read-logs in the namespace"

func (r *request) seesOutput(namespace string) bool {
	return r.caller == nil || r.caller.May(namespace, readLogs...)
}

// withhold returns a reply without the output that the caller may not read. It changes
// nothing that the mirror or the scheduler may share.
func (r *request) withhold(reply any) any {
	switch v := reply.(type) {
	case api.Object:
		return r.withholdObject(v)
	case api.Page[api.Object]:
		for i, o := range v.Items {
			v.Items[i] = r.withholdObject(o)
		}
	case api.FunctionReport:
		if !r.seesOutput(r.namespace) {
			v.Function = r.withholdObject(v.Function).(*api.Function)
			v.BuildError, v.LastError, v.LastFailedCall = hide(v.BuildError), hideFailure(v.LastError), hideCall(v.LastFailedCall)
			v.Health.Cause = hide(v.Health.Cause)
			for _, trigger := range v.TriggerDetails {
				if trigger.Status != nil {
					trigger.Status.LastError = hideFailure(trigger.Status.LastError)
				}
			}
		}
		return v
	case api.HealthPage:
		for i, f := range v.Items {
			if !r.seesOutput(f.Namespace) {
				v.Items[i].Cause = hide(f.Cause)
			}
		}
	case api.Status:
		for i, pool := range v.Pools {
			if !r.seesOutput(pool.Namespace) {
				v.Pools[i].Problem = hide(pool.Problem)
			}
		}
	case api.Traffic:
		for i, f := range v.Functions {
			if !r.seesOutput(f.Namespace) {
				v.Functions[i].LastFailedCall = hideCall(f.LastFailedCall)
			}
		}
	}
	return reply
}

func (r *request) withholdObject(object api.Object) api.Object {
	if r.seesOutput(object.Meta().Namespace) {
		return object
	}
	return object.WithoutOutput(withheld)
}

func (r *request) withholdError(err error) error {
	if r.seesOutput(r.namespace) {
		return err
	}
	switch cause := api.AsError(err); cause.Code {
	case api.ErrorLoadFailed, api.ErrorBuildFailed:
		return api.Errorf(cause.Code, "the cause is %s %.140q", withheld, r.namespace)
	case api.ErrorUnavailable:
		// An allocation that did not start is explained in one line, and then by the end of its stderr.
		if reason, _, more := strings.Cut(cause.Message, "\n"); more {
			return api.Errorf(cause.Code, "%s; the rest is %s %.140q", reason, withheld, r.namespace)
		}
	}
	return err
}

func hide(text string) string {
	if text == "" {
		return ""
	}
	return withheld
}

func hideFailure(f *api.Failure) *api.Failure {
	if f == nil {
		return nil
	}
	hidden := *f
	hidden.Message = withheld
	return &hidden
}

func hideCall(call *api.FailedCall) *api.FailedCall {
	if call == nil {
		return nil
	}
	hidden := *call
	hidden.Message = withheld
	return &hidden
}
