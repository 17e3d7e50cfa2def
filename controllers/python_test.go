package controllers_test

import (
	. "github.com/onsi/ginkgo/v2"

	"github.com/commandrun/commandrun/test/kit"
)

var _ = It("passes the tests of the Python package", Label("python"), func() {
	newNamespace()
	GinkgoT().Setenv("COMMANDRUN_TEST_SERVER", startManagerWithFront().url)
	GinkgoT().Setenv("COMMANDRUN_TEST_NAMESPACE", ns.Name)
	kit.Pytest("venv-test", "sdk/python/tests")
})
