<mujoco model="grasp">
  <option timestep="0.005" cone="elliptic" impratio="5"/>
  <default>
    <joint type="slide" armature="0.1"/>
    <geom rgba="0.25 0.5 0.85 1" solref="0.01 1"/>
    <position kp="400" kv="30" forcerange="-20 20"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" rgba="0.75 0.77 0.8 1"/>
    <body name="hand" pos="0 0 0.15" gravcomp="1">
      <joint name="x" axis="1 0 0"/>
      <joint name="y" axis="0 1 0"/>
      <joint name="z" axis="0 0 1"/>
      <geom type="box" size="0.08 0.03 0.01" pos="0 0 0.07" mass="0.3"/>
      <body name="left" pos="-0.07 0 0.02" gravcomp="1">
        <joint name="left" axis="1 0 0" range="0 0.06"/>
        <geom type="box" size="0.008 0.03 0.04" mass="0.05" conaffinity="0" contype="2"/>
      </body>
      <body name="right" pos="0.07 0 0.02" gravcomp="1">
        <joint name="right" axis="-1 0 0" range="0 0.06"/>
        <geom type="box" size="0.008 0.03 0.04" mass="0.05" conaffinity="0" contype="2"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="x" joint="x" ctrlrange="-0.2 0.2"/>
    <position name="y" joint="y" ctrlrange="-0.2 0.2"/>
    <position name="z" joint="z" ctrlrange="-0.125 0.1"/>
    <position name="left" joint="left" ctrlrange="0 0.06" kp="150" kv="8"/>
    <position name="right" joint="right" ctrlrange="0 0.06" kp="150" kv="8"/>
  </actuator>
</mujoco>
