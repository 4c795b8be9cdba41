// Package manual writes the documents that must agree with the command line:
// the manual page, shell completion, the table of settings and the packaged
// settings file.
package manual

import (
	"embed"
	"io"
	"slices"
	"strings"
	"text/template"

	"github.com/alecthomas/kong"

	"kvsidecar/cmd/kvsidecar/settings"
)

//go:embed *.tmpl
var templates embed.FS

type group struct {
	Name   string
	Fields []settings.Field
}

// Write renders the template of that name.
func Write(w io.Writer, document string, app *kong.Application, version string) error {
	parsed, err := template.New("").Funcs(template.FuncMap{
		"describe": settings.Describe,
		"join":     strings.Join,
		"roff":     strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n", " ").Replace,
	}).ParseFS(templates, document+".tmpl")
	if err != nil {
		return err
	}
	return parsed.ExecuteTemplate(w, document+".tmpl", struct {
		Version  string
		Commands []*kong.Node
		Groups   []group
	}{
		Version:  version,
		Commands: slices.DeleteFunc(slices.Clone(app.Children), func(command *kong.Node) bool { return command.Hidden }),
		Groups:   groups(),
	})
}

func groups() []group {
	var groups []group
	for _, field := range new(settings.Settings).Fields() {
		if len(groups) == 0 || groups[len(groups)-1].Name != field.Group {
			groups = append(groups, group{Name: field.Group})
		}
		last := &groups[len(groups)-1]
		last.Fields = append(last.Fields, field)
	}
	return groups
}
