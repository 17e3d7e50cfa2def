// Command image packs static binaries into the same image as the Dockerfile, without Docker.
//
//	image -tag NAME -arch ARCH -out FILE BINARY...
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const binDir = "usr/local/bin"

func main() {
	tag := flag.String("tag", "localhost/commandrun:dev", "the image's name")
	arch := flag.String("arch", runtime.GOARCH, "the binaries' architecture")
	out := flag.String("out", "image.tar", "the `docker save` archive to write")
	flag.Parse()
	if err := write(*out, *tag, *arch, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func write(out, tag, arch string, binaries []string) error {
	ref, err := name.NewTag(tag)
	if err != nil {
		return err
	}
	image, err := build(arch, binaries)
	if err != nil {
		return err
	}
	// Another make may be loading or writing the same file.
	partial := fmt.Sprintf("%s.%d", out, os.Getpid())
	if err := tarball.WriteToFile(partial, ref, image); err != nil {
		return err
	}
	return os.Rename(partial, out)
}

func build(arch string, binaries []string) (v1.Image, error) {
	layers := make([]v1.Layer, len(binaries))
	for i, binary := range binaries {
		var err error
		if layers[i], err = layerOf(binary); err != nil {
			return nil, fmt.Errorf("packing %s: %w", binary, err)
		}
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       "65532:65532",
			Env:        []string{"PATH=/" + binDir},
			Entrypoint: []string{"/" + binDir + "/manager"},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layers...)
}

// layerOf holds no times and is not compressed, so that an unchanged binary costs a node nothing to
// load again. A push compresses it.
func layerOf(binary string) (v1.Layer, error) {
	content, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, dir := range []string{"usr", "usr/local", binDir} {
		if err := archive.WriteHeader(&tar.Header{Name: dir + "/", Typeflag: tar.TypeDir, Mode: 0o755}); err != nil {
			return nil, err
		}
	}
	header := &tar.Header{Name: path.Join(binDir, filepath.Base(binary)), Mode: 0o755, Size: int64(len(content))}
	if err := archive.WriteHeader(header); err != nil {
		return nil, err
	}
	_, err = archive.Write(content)
	if err := errors.Join(err, archive.Close()); err != nil {
		return nil, err
	}
	return static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer), nil
}
