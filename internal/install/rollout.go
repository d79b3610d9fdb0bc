package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/nomadjob"
)

const (
	// metaAttempt makes a new version of a job whose rollout failed, which Nomad would otherwise leave as it is.
	metaAttempt  = "bivy_attempt"
	pollInterval = 250 * time.Millisecond
)

// submit registers the job unless Nomad has it already.
func (c *Cluster) submit(ctx context.Context, job *nomad.Job) (changed bool, err error) {
	current, deployment, err := c.rollout(ctx)
	if err != nil && !nomadjob.NotFound(err) {
		return false, doing("reading the job "+JobID, err)
	}
	if deployment != nil && (deployment.Status == nomad.DeploymentStatusFailed || deployment.Status == nomad.DeploymentStatusCancelled) {
		job.Meta[metaAttempt] = strconv.FormatUint(*current.Version+1, 10)
	} else if current != nil && current.Meta[metaAttempt] != "" {
		job.Meta[metaAttempt] = current.Meta[metaAttempt]
	}
	plan, _, err := c.nomad.Jobs().Plan(job, true, write(ctx))
	if err != nil {
		return false, doing("planning the job "+JobID, err)
	}
	if plan.Diff.Type == "None" {
		return false, nil
	}
	if reason := nomadjob.PlanBlockage(plan).Reason; reason != "" {
		return false, fmt.Errorf("no server was changed, because %s. Each server needs a node of its own: see -count and -driver", reason)
	}
	_, _, err = c.nomad.Jobs().EnforceRegister(job, plan.JobModifyIndex, write(ctx))
	if err == nil {
		c.say("Registered the job %s in the namespace %s", JobID, Namespace)
	}
	return true, doing("registering the job "+JobID, err)
}

// rollout returns the job, and the deployment of its present version if there is one.
func (c *Cluster) rollout(ctx context.Context) (*nomad.Job, *nomad.Deployment, error) {
	job, _, err := c.nomad.Jobs().Info(JobID, query(ctx))
	if err != nil {
		return nil, nil, err
	}
	deployment, _, err := c.nomad.Jobs().LatestDeployment(JobID, query(ctx))
	if deployment != nil && (deployment.JobVersion != *job.Version || deployment.JobCreateIndex != *job.CreateIndex) {
		deployment = nil
	}
	return job, deployment, err
}

// awaitServers waits for the job's present version. If that fails, it waits for Nomad to revert too.
func (c *Cluster) awaitServers(ctx context.Context) error {
	job, _, err := c.rollout(ctx)
	if err != nil {
		return doing("reading the job "+JobID, err)
	}
	failure := c.awaitVersion(ctx, job)
	if failure == nil || ctx.Err() != nil {
		return failure
	}
	if now, _, err := c.rollout(ctx); err == nil && *now.Version > *job.Version {
		c.say("A new server failed; waiting for Nomad to go back")
		if c.awaitVersion(ctx, now) == nil {
			return fmt.Errorf("the upgrade failed, and Nomad has gone back to the servers from before: %w", failure)
		}
	}
	return failure
}

func (c *Cluster) awaitVersion(ctx context.Context, job *nomad.Job) error {
	count, reported := *job.TaskGroups[0].Count, 0
	deadline := time.Now().Add(time.Duration(count+1) * startDeadline)
	for {
		ready, done, err := c.progress(ctx, job)
		if ready > reported {
			reported = ready
			c.say("%d of %d servers are ready", ready, count)
		}
		if done {
			return err
		}
		// An agent that restarts does not stop a rollout, so err only counts in the end.
		if time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("only %d of %d servers are ready: see `nomad job status -namespace %s %s`", ready, count, Namespace, JobID), err)
		}
		if !blocking.Sleep(ctx, pollInterval) {
			return ctx.Err()
		}
	}
}

// progress counts the ready servers of a version. With done, an error is the rollout's failure.
func (c *Cluster) progress(ctx context.Context, job *nomad.Job) (ready int, done bool, err error) {
	deployments, _, err := c.nomad.Jobs().Deployments(JobID, false, query(ctx))
	if err != nil {
		return 0, false, err
	}
	allocations, _, err := c.nomad.Jobs().Allocations(JobID, false, query(ctx))
	if err != nil {
		return 0, false, err
	}
	i := slices.IndexFunc(deployments, func(d *nomad.Deployment) bool { return d.JobVersion == *job.Version })
	if i < 0 {
		// Nomad makes none if there is only less to run, and forgets old ones.
		for _, a := range allocations {
			if a.JobVersion == *job.Version && a.DesiredStatus == nomad.AllocDesiredStatusRun && a.ClientStatus == nomad.AllocClientStatusRunning {
				ready++
			}
		}
		return ready, ready == *job.TaskGroups[0].Count, nil
	}
	for state := range maps.Values(deployments[i].TaskGroups) {
		ready += state.HealthyAllocs
	}
	switch deployments[i].Status {
	case nomad.DeploymentStatusSuccessful:
		return ready, true, nil
	case nomad.DeploymentStatusFailed, nomad.DeploymentStatusCancelled:
		reasons := []string{deployments[i].StatusDescription}
		for _, a := range allocations {
			if s := a.DeploymentStatus; a.JobVersion == *job.Version && s != nil && s.Healthy != nil && !*s.Healthy {
				reasons = append(reasons, "On "+a.NodeName+", "+nomadjob.Client{Nomad: c.nomad}.ExplainEnd(ctx, a))
			}
		}
		return ready, true, errors.New(strings.Join(reasons, "\n"))
	}
	return ready, false, nil
}
