package bucket

import (
	"context"
	"path"
	"strconv"
	"strings"

	"gocloud.dev/blob"
	"k8s.io/apimachinery/pkg/types"

	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// These names are stored in users' buckets, and must never change.

// Owner is the run that a location belongs to.
type Owner struct {
	types.NamespacedName
	UID types.UID
}

// LocationOf is the prefix of a run's objects. It begins with the installation, so that several can share a
// bucket and none takes the others' objects for those of deleted runs.
func (b *Bucket) LocationOf(run Owner) string {
	return path.Join(b.installation, run.Namespace, run.Name, string(run.UID)) + "/"
}

// OwnerOf reads a location.
func OwnerOf(location string) (_ Owner, valid bool) {
	parts := strings.Split(location, "/")
	if len(parts) != 5 || parts[4] != "" {
		return Owner{}, false
	}
	return Owner{types.NamespacedName{Namespace: parts[1], Name: parts[2]}, types.UID(parts[3])}, true
}

// StreamKey names the object that holds a stream from its first byte.
func StreamKey(location string, stream streamapi.Stream) string {
	return location + stream.String()
}

// ArtifactKey names the object that holds a file, or a directory as a tar archive.
func ArtifactKey(location string, index int) string {
	return location + "artifact-" + strconv.Itoa(index)
}

// EachLocation calls visit with every location of this installation that has objects.
func (b *Bucket) EachLocation(ctx context.Context, visit func(location string)) error {
	last := ""
	return b.each(ctx, b.installation+"/", func(_ context.Context, _ *blob.Bucket, key string) error {
		if location, _ := path.Split(key); location != last {
			last = location
			visit(location)
		}
		return nil
	})
}

// Check finds out cheaply whether the store answers.
func (b *Bucket) Check(ctx context.Context) error {
	return b.each(ctx, b.installation+"/-/", func(context.Context, *blob.Bucket, string) error { return nil })
}
