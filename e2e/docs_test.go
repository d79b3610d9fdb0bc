package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/e2e/internal/harness"
	"github.com/bivyfn/bivy/internal/server"
	"github.com/bivyfn/bivy/jobspecs"
)

func TestDocsLinksResolve(t *testing.T) {
	pages := readDocPages(t)
	_, table, found := strings.Cut(pages[0].prose, "\n## Docs\n")
	require.True(t, found)
	for _, page := range pages {
		if page.name != "README.md" {
			assert.True(t, strings.Contains(table, "]("+page.name+")"), "the README's table lacks %s", page.name)
		}
		for _, link := range page.links() {
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := filepath.Join(filepath.Dir(page.name), cmp.Or(file, filepath.Base(page.name)))
			_, err := os.Stat(filepath.Join(harness.Root(t), target))
			if assert.NoError(t, err, page.name) && anchor != "" {
				assert.Contains(t, readDocPage(t, target).anchors(), anchor, "%s links to %s", page.name, link)
			}
		}
	}
}

// An example is made of whole top-level blocks, and the first one says whose it is.
func TestDocsHCLIsValid(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "example")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "example")
	specBlocks := []string{"project", "variable", "locals"}
	for _, kind := range api.Kinds() {
		specBlocks = append(specBlocks, string(kind))
	}
	policyBlocks := []string{"namespace", "node", "host_volume", "key_prefix", "service_prefix", "node_prefix", "session_prefix"}
	for _, page := range readDocPages(t) {
		for _, block := range page.blocks {
			if block.language != "hcl" {
				continue
			}
			switch first := regexp.MustCompile(`(?m)^\w+`).FindString(block.text); {
			case slices.Contains(specBlocks, first):
				_, err := jobspecs.Load(jobspecs.Options{Paths: []string{harness.Project(t, files{"doc.bivy.hcl": block.text})}, IgnoreCode: true})
				assert.NoError(t, err, block.where)
			case slices.Contains(policyBlocks, first):
				_, mistakes := hclsyntax.ParseConfig([]byte(block.text), block.where, hcl.InitialPos)
				assert.Empty(t, mistakes)
			case first == "client" || first == "plugin":
				terminal := harness.NewTerminal(t)
				terminal.Save(t, "base.hcl", "data_dir = \"/var/lib/nomad\"\nclient { enabled = true }\n")
				terminal.Save(t, "doc.hcl", block.text)
				result := terminal.Run(t, "nomad config validate base.hcl doc.hcl")
				assert.Zero(t, result.Code, "%s: %s", block.where, result.Stdout)
			default:
				config := server.DefaultConfig()
				config.DataDir = "/var/lib/bivy"
				if assert.NoError(t, config.Load(harness.ConfigFile(t, block.text)), block.where) {
					assert.NoError(t, config.Validate(), block.where)
				}
			}
		}
	}
}

// docVocabulary knows the real commands, flags and make targets.
type docVocabulary struct {
	*testing.T
	makefile string
	helps    map[string]string
}

var (
	docQuoted     = regexp.MustCompile(`"[^"]*"|'[^']*'|(^|\s)#.*`)
	docCall       = regexp.MustCompile(`(?:^|[(;&|] ?|bin/|sudo |=\S* )(bivy|make) ((?:[^;&|()]|\b\|\b)*)`)
	docFlag       = regexp.MustCompile(`^\[?-(-?[a-zA-Z][\w-]*)`)
	docPlainWords = regexp.MustCompile(`^[a-z][a-z|-]*$`)
)

func TestDocsNameRealCommandsAndFlags(t *testing.T) {
	makefile, err := os.ReadFile(filepath.Join(harness.Root(t), "Makefile"))
	require.NoError(t, err)
	v := docVocabulary{t, string(makefile), map[string]string{}}
	for _, page := range readDocPages(t) {
		for _, block := range page.blocks {
			for _, command := range block.commands() {
				v.check(block.where, command.line)
			}
		}
		for _, span := range docSpan.FindAllStringSubmatch(page.prose, -1) {
			line := strings.NewReplacer(`\|`, "|", "\n", " ").Replace(span[1])
			// Tables and sentences often leave the program's name out.
			if first, _, more := strings.Cut(line, " "); more && page.name != "docs/guides/fission.md" &&
				regexp.MustCompile(`(?m)^  `+regexp.QuoteMeta(first)+`(,|  )`).MatchString(v.help("")) && !strings.ContainsAny(line, `{"=`) {
				line = "bivy " + line
			}
			v.check(page.name, line)
		}
	}
	require.Contains(t, v.helps, "function rollback", "command lines are found")
}

// help is empty for a command that does not exist.
func (v docVocabulary) help(command string) string {
	if _, known := v.helps[command]; !known {
		result := harness.Run(v, harness.Command{Args: append(strings.Fields(command), "-h")})
		// A noun answers for the verbs that it lacks.
		if v.helps[command] = result.Stdout; result.Code != 0 || strings.Contains(command, " ") && strings.Contains(result.Stdout, "COMMAND...") {
			v.helps[command] = ""
		}
	}
	return v.helps[command]
}

func (v docVocabulary) check(where, line string) {
	for _, call := range docCall.FindAllStringSubmatch(docQuoted.ReplaceAllString(line, " "), -1) {
		words := strings.Fields(call[2])
		if call[1] == "bivy" {
			v.checkBivy(where+": "+line, "", words)
			continue
		}
		for _, word := range words {
			name, _, isVariable := strings.Cut(word, "=")
			assert.True(v, strings.Contains(v.makefile, "\n"+name+":") || isVariable && strings.Contains(v.makefile, name),
				"%s: %s: the Makefile has no %s", where, line, name)
		}
	}
}

// checkBivy takes the words that follow command. Capitals stand for any command, and a|b for both.
func (v docVocabulary) checkBivy(where, command string, words []string) {
	help := v.help(command)
	if !assert.NotEmpty(v, help, "%s: there is no command %q", where, command) {
		return
	}
	if usage, _, _ := strings.Cut(help, "\n"); strings.Contains(usage, "COMMAND") && len(words) > 0 && docPlainWords.MatchString(words[0]) {
		for word := range strings.SplitSeq(words[0], "|") {
			v.checkBivy(where, strings.TrimSpace(command+" "+word), words[1:])
		}
		return
	}
	for _, word := range words {
		if flag := docFlag.FindStringSubmatch(word); flag != nil && flag[1] != "h" {
			name := "-" + strings.TrimPrefix(flag[1], "-")
			assert.True(v, regexp.MustCompile("(?m)(^  |`bivy )"+name+"[ \n`]").MatchString(help), "%s: there is no flag %s", where, name)
		}
	}
}
