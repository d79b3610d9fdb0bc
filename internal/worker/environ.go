package worker

import (
	"slices"
	"strings"

	"github.com/bivyfn/bivy/internal/language"
	"github.com/bivyfn/bivy/internal/nomadjob"
)

// A task may inherit the Nomad agent's environment, credentials included, so
// functions get only what is listed here.
var (
	passedNames = append(language.Collect(func(l language.Language) []string { return l.Variables }),
		"PATH", "HOME", "USER", "LOGNAME", "HOSTNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR",
		"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
		"SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
		"LD_LIBRARY_PATH", "JAVA_HOME", "GEM_HOME",
		"NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES", "CUDA_VISIBLE_DEVICES", "CUDA_HOME",
		"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
		"NOMAD_ALLOC_ID", "NOMAD_SHORT_ALLOC_ID", "NOMAD_ALLOC_NAME", "NOMAD_ALLOC_DIR", "NOMAD_TASK_DIR",
		"NOMAD_JOB_ID", "NOMAD_JOB_NAME", "NOMAD_JOB_PARENT_ID", "NOMAD_GROUP_NAME", "NOMAD_TASK_NAME",
		"NOMAD_NAMESPACE", "NOMAD_REGION", "NOMAD_DC",
		"NOMAD_CPU_LIMIT", "NOMAD_CPU_CORES", "NOMAD_MEMORY_LIMIT", "NOMAD_MEMORY_MAX_LIMIT",
		nomadjob.DevClusterVariable,
	)
	localePrefix = "LC_"
)

func functionEnviron(environ []string) []string {
	passed := []string{} // to os/exec, nil means everything
	for _, variable := range environ {
		name, _, _ := strings.Cut(variable, "=")
		if slices.Contains(passedNames, name) || strings.HasPrefix(name, localePrefix) {
			passed = append(passed, variable)
		}
	}
	return passed
}
