package archive

import (
	"slices"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/release"
)

// NeededBy lists the sums of the archives that an object refers to. One may come twice.
func NeededBy(object api.Object) (sums []string) {
	switch o := object.(type) {
	case *api.Package:
		sums = append(sums, o.Status.Artifact.Sum)
		for _, a := range []*api.Archive{o.Spec.Source, o.Spec.Deployment} {
			if a != nil {
				sums = append(sums, a.Checksum.Sum)
			}
		}
	case *api.Function:
		sums = release.Artifacts(o)
	}
	// A package has no artifact before its first build.
	return slices.DeleteFunc(sums, func(sum string) bool { return sum == "" })
}
