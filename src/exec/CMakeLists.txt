add_layer(exec src/exec USES schema PRIVATE Eigen3::Eigen Threads::Threads)
