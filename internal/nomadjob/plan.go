package nomadjob

import nomad "github.com/hashicorp/nomad/api"

// PlanBlockage says why a planned job would not be placed in full.
func PlanBlockage(plan *nomad.JobPlanResponse) Blockage {
	for _, metric := range plan.FailedTGAllocs {
		return explainPlacement(metric)
	}
	return Blockage{}
}
