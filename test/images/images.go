// Package images builds images on top of those that a test cluster has, and loads them into it.
package images

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/commandrun/commandrun/test/kit"
)

// Large is what test/images/large builds: 500 MB in /workspace.
const Large = "localhost/large-workspace:1"

// LargeFiles is the number of its files.
const LargeFiles = 5000

// Built is the time of every entry.
var Built = time.Date(2020, time.February, 3, 4, 5, 6, 0, time.UTC)

// Entry is a file, or a directory if its path ends in a slash.
type Entry struct {
	Path, Content string
	Mode          int64
	UID           int
}

// Derive loads base with another configuration and one more layer, as tag.
func Derive(tag, base string, config v1.Config, entries ...Entry) error {
	directory, err := os.MkdirTemp("", "image")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(directory) }()
	cluster, saved, derived := kit.InRepository("hack/cluster.sh"), filepath.Join(directory, "base.tar"), filepath.Join(directory, "derived.tar")
	if _, err := kit.Program(cluster, "save", "docker.io/library/"+base, saved); err != nil {
		return err
	}
	reference, tagErr := name.NewTag(tag)
	layer, layerErr := layerOf(entries)
	image, err := tarball.ImageFromPath(saved, nil)
	if err := errors.Join(tagErr, layerErr, err); err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err == nil {
		image, err = mutate.Config(image, config)
	}
	if err == nil {
		err = tarball.WriteToFile(derived, reference, image)
	}
	if err != nil {
		return fmt.Errorf("building %s: %w", tag, err)
	}
	_, err = kit.Program(cluster, "load", derived)
	return err
}

func layerOf(entries []Entry) (v1.Layer, error) {
	var layer bytes.Buffer
	writer := tar.NewWriter(&layer)
	for _, entry := range entries {
		header := &tar.Header{
			Name: strings.TrimPrefix(entry.Path, "/"), Mode: entry.Mode, Uid: entry.UID, Gid: entry.UID, ModTime: Built,
			Size: int64(len(entry.Content)),
		}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := io.WriteString(writer, entry.Content); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer), err
}
