package jobspecs

import (
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func driverEnvironment(namespace, driver string, volumes ...api.Volume) *api.Environment {
	return &api.Environment{
		Metadata: api.Metadata{Namespace: namespace, Name: "py"},
		Spec:     api.EnvironmentSpec{Language: "python", Runtime: api.Runtime{Driver: driver}, Builder: &api.Builder{}, Volumes: volumes},
	}
}

// mountedSources maps destinations to host volumes.
func mountedSources(job *nomad.Job) map[string]string {
	sources, group := map[string]string{}, job.TaskGroups[0]
	for _, mount := range group.Tasks[0].VolumeMounts {
		sources[*mount.Destination] = group.Volumes[*mount.Volume].Source
	}
	return sources
}

func TestOperatorVolumesFollowTheDriver(t *testing.T) {
	p := Platform{WorkerPath: "/usr/local/bin/bivy", ExecVolumes: []api.Volume{
		{Name: "usr", Source: "usr", Destination: "/usr"},
		{Name: "local", Source: "local", Destination: "/usr/local/"},
		{Name: "lib", Source: "lib", Destination: "/lib"},
	}}
	job := func(driver string, own ...api.Volume) *nomad.Job {
		job, err := RuntimeJob(driverEnvironment("default", driver, own...), p)
		require.NoError(t, err)
		return job
	}
	require.Empty(t, mountedSources(job("raw_exec")))
	require.Equal(t, map[string]string{"/usr": "usr", "/usr/local/": "local", "/lib/": "mine"},
		mountedSources(job("exec", api.Volume{Name: "usr", Source: "mine", Destination: "/lib/"})))

	docker := job("docker")
	require.Equal(t, map[string]string{"/opt/bivy": "local"}, mountedSources(docker))
	require.Equal(t, []string{"/opt/bivy/bin/bivy"}, docker.TaskGroups[0].Tasks[0].Config["entrypoint"])
	require.NotContains(t, docker.TaskGroups[0].Tasks[0].Config, "mount")

	p.WorkerPath = "/library/bivy"
	require.Empty(t, mountedSources(job("docker")))
	require.Contains(t, job("docker").TaskGroups[0].Tasks[0].Config, "mount")
}

func TestABuildMountsOnlyItsOwnNamespacesCache(t *testing.T) {
	settings := BuildSettings{CacheDir: "/cache", CacheVolumes: map[string]string{"a": "cache-a"}}
	for _, c := range []struct {
		namespace, driver, cache, volume string
		binds                            any
	}{
		{"a", "exec", "/var/cache/bivy/exec-py", "cache-a", nil},
		{"a", "docker", "/var/cache/bivy/docker-py", "cache-a", nil},
		{"a", "raw_exec", "/cache/a/py", "", nil},
		{"b", "exec", "", "", nil},
		{"b", "docker", "/cache/b/py", "", []string{"/cache/b/py:/cache/b/py"}},
	} {
		env := driverEnvironment(c.namespace, c.driver)
		job, err := BuildJob(env, testPlatform, settings)
		require.NoError(t, err)
		require.Equal(t, c.cache, settings.Cache(env, testPlatform), c)
		require.Equal(t, c.volume, mountedSources(job)[cacheMount], c)
		require.Equal(t, c.binds, job.TaskGroups[0].Tasks[0].Config["volumes"], c)
	}
}
