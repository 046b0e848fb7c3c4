import os

import jax

os.environ["NO_GCE_CHECK"] = "true"
# Two devices on any machine, so that sharding is always under test.
jax.config.update("jax_num_cpu_devices", 2)
